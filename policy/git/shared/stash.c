#include "policy/git/shared/stash.h"

#include <errno.h>
#include <string.h>

#include "policy/base/text.h"
#include "policy/git/disk.h"
#include "policy/git/format/reflog.h"
#include "policy/git/format/refs.h"

#define REF "refs/stash"
#define LOG "logs/refs/stash"
#define MARK " [wsfs "

GitStash git_stash_start(const GitSite *site, GitValues *values)
{
    /* Prune would take the entries that it does not see for garbage. */
    bool shared = site->lifted.has[GUARD_GIT_STASH] || site->lifted.has[GUARD_GIT_OBJECTS];

    if (shared || !site->git_dir || !site->link || site->sealed)
        return (GitStash){.site = site};
    return (GitStash){.site = site,
                      .values = values,
                      .mark = g_strconcat(MARK, strrchr(site->link, '/') + 1, "]", NULL),
                      .first_branch = git_values_branch(site->git_dir)};
}

void git_stash_clear(GitStash *stash)
{
    g_free(stash->mark);
    g_free(stash->first_branch);
}

static bool is_named(const GitStash *stash, const char *path, const char *name)
{
    return stash->mark && path && g_strcmp0(path_below(path, stash->site->common_dir), name) == 0;
}

bool git_stash_may_show(const GitStash *stash, const char *path)
{
    return is_named(stash, path, REF) || is_named(stash, path, LOG);
}

bool git_stash_is_in(const GitStash *stash, const char *dir)
{
    return is_named(stash, dir, "refs") || is_named(stash, dir, "logs/refs");
}

/* Git's message is "WIP on BRANCH: ..." or "On BRANCH: ...". */
static bool was_made_on(const GitStash *stash, const char *entry, const char *branch)
{
    const char *name = branch ? path_below(branch, "refs/heads") : NULL;
    const char *message = strchrnul(entry, '\t');
    g_autofree char *plain = g_strconcat("\tWIP on ", name, ":", NULL);
    g_autofree char *titled = g_strconcat("\tOn ", name, ":", NULL);

    /* A run can point its HEAD at any branch. That does not make another worktree's its own. */
    return name && (g_str_has_prefix(message, plain) || g_str_has_prefix(message, titled)) &&
           !git_values_is_checked_out(stash->values, branch);
}

static bool is_marked(const char *entry, const char *mark)
{
    return g_str_has_prefix(strchr(entry, ' '), mark);
}

static bool is_seen(const GitStash *stash, const char *branch, const char *entry)
{
    if (is_marked(entry, MARK))
        return is_marked(entry, stash->mark);
    return was_made_on(stash, entry, stash->first_branch) || was_made_on(stash, entry, branch);
}

/* The host's entries; NULL if they cannot be read. */
static GPtrArray *read_entries(const GitStash *stash)
{
    g_autoptr(GBytes) log = git_file_follow(stash->site->common_dir, LOG, POLICY_CONTENT_LIMIT);

    return log || errno == ENOENT ? git_reflog_parse(log) : NULL;
}

/* The id of the newest entry, or NULL. */
static char *top_of(const GPtrArray *entries)
{
    const char *entry = entries->len ? entries->pdata[entries->len - 1] : NULL;

    return entry ? g_strndup(entry, strcspn(entry, " ")) : NULL;
}

/* Whether the ref still names an entry that has been dropped. */
static bool ref_is_behind(const GitStash *stash, const GPtrArray *entries)
{
    const char *git_dir = stash->site->common_dir;
    g_autofree char *loose = git_pointer_read(git_dir, REF, "");
    g_autoptr(GBytes) content =
        loose ? NULL : git_file_follow(git_dir, "packed-refs", POLICY_INDEX_LIMIT);
    g_autoptr(GHashTable) packed =
        content ? git_packed_refs_parse(content, git_hash_of_repository(git_dir)) : NULL;
    const char *value = packed ? g_hash_table_lookup(packed, REF) : loose;

    for (unsigned i = 0; value && i < entries->len; i++)
        if (g_str_has_prefix(entries->pdata[i], value))
            return false;
    return value != NULL;
}

GBytes *git_stash_content(const GitStash *stash, const GitItem *item, GBytes *stored)
{
    g_autoptr(GPtrArray) entries = read_entries(stash);
    g_autoptr(GPtrArray) seen = g_ptr_array_new();
    g_autofree char *branch = git_values_branch(stash->site->git_dir);

    for (unsigned i = 0; entries && i < entries->len; i++)
        if (is_seen(stash, branch, entries->pdata[i]))
            g_ptr_array_add(seen, entries->pdata[i]);
    if (!entries || seen->len == entries->len)
        return NULL;

    g_autofree char *top = top_of(seen);
    if (top)
        return item->kind == ITEM_REF ? git_pointer_format("", top) : git_reflog_format(seen);
    /*
     * With no entry, both files are absent. But libgit2 adds only to a log that it finds, and after
     * dropping the last entry git has to find a blank log and the ref, which it then deletes.
     */
    if (stash->locked || (stash->dropped && ref_is_behind(stash, entries)))
        return item->kind == ITEM_REF ? NULL : g_bytes_new_static("\n", 1);
    return stored ? g_bytes_new(NULL, 0) : NULL;
}

void git_stash_note(GitStash *stash, const PolicyChange *change)
{
    if (is_named(stash, change->path, REF ".lock")) {
        stash->locked = change->op == POLICY_CREATE || change->op == POLICY_LINK;
        if (change->op == POLICY_CREATE)
            stash->dropped = false;
    } else if (is_named(stash, change->to, LOG)) {
        stash->dropped = true;
    }
}

static bool is_packed_refs(const GitStash *stash, const GitItem *item)
{
    return stash->mark && item->own && item->kind == ITEM_PACKED_REFS;
}

bool git_stash_decide(const GitStash *stash, const PolicyChange *change, const GitItem *from,
                      const GitItem *to, PolicyDecision *decision)
{
    PolicyValidation validation = VALIDATE_NOTHING;

    if (change->to && git_stash_may_show(stash, from->path))
        return git_item_refuse(decision, GUARD_GIT_STASH, "it has other workspaces' entries");
    if (change->op == POLICY_RENAME && is_packed_refs(stash, to))
        validation = VALIDATE_AT_RENAME;
    else if (git_stash_may_show(stash, change->to ?: change->path))
        validation = VALIDATE_CONTENT;
    if (validation && S_ISREG(change->type) && change->op != POLICY_ATTRIBUTES) {
        decision->validation = validation;
        decision->rule = &GUARDS[GUARD_GIT_STASH];
    }
    return true;
}

/* Of the host's entries, those that the run sees stay if it wrote them. The rest of it is new. */
static void merge(const GitStash *stash, GPtrArray *entries, const GPtrArray *written)
{
    g_autofree char *branch = git_values_branch(stash->site->git_dir);
    unsigned next = 0;

    for (unsigned i = 0; i < entries->len; i++) {
        if (next < written->len && g_str_equal(entries->pdata[i], written->pdata[next]))
            next++;
        else if (is_seen(stash, branch, entries->pdata[i]))
            g_ptr_array_remove_index(entries, i--);
    }
    for (; next < written->len; next++) {
        GString *entry = g_string_new(written->pdata[next]);

        if (!is_marked(entry->str, MARK))
            g_string_insert(entry, (gssize)strcspn(entry->str, " "), stash->mark);
        if (is_marked(entry->str, stash->mark))
            g_ptr_array_add(entries, g_strdup(entry->str));
        g_string_free(entry, TRUE);
    }
}

/* The value that git would pack is the run's. A packed one cannot be hidden, so none is made. */
static GBytes *packed_refs_with(const GitStash *stash, GBytes *content, const char *top)
{
    const char *git_dir = stash->site->common_dir;
    GitHash hash = git_hash_of_repository(git_dir);
    g_autoptr(GHashTable) refs = git_packed_refs_parse(content, hash);

    return refs ? git_packed_refs_set(content, hash, REF, path_type(git_dir, REF) ? NULL : top)
                : NULL;
}

bool git_stash_validate(const GitStash *stash, const GitItem *item, GBytes *after,
                        PolicyDecision *decision)
{
    if (!git_stash_may_show(stash, item->path) && !is_packed_refs(stash, item))
        return true;

    g_autoptr(GPtrArray) entries = read_entries(stash);
    if (!entries)
        return git_item_refuse(decision, GUARD_GIT_STASH, LOG " cannot be read, or is over 1 MiB");
    if (item->kind == ITEM_REFLOG) {
        g_autoptr(GPtrArray) written = git_reflog_parse(after);

        if (!written)
            return git_item_refuse(decision, GUARD_GIT_STASH, "not valid as a reflog");
        merge(stash, entries, written);
        decision->replacement = after || entries->len ? git_reflog_format(entries) : NULL;
        return true;
    }

    /* Git writes the log first, and on the host the ref is its newest entry. */
    g_autofree char *top = top_of(entries);
    if (top)
        decision->replacement = item->kind == ITEM_REF ? git_pointer_format("", top)
                                                       : packed_refs_with(stash, after, top);
    return true;
}
