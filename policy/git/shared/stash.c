#include "policy/git/shared/stash.h"

#include <errno.h>
#include <string.h>

#include "policy/base/text.h"
#include "policy/git/disk.h"
#include "policy/git/format/reflog.h"
#include "policy/git/refs/read.h"
#include "policy/git/refs/rewrite.h"

#define REF GIT_STASH
#define LOG "logs/" GIT_STASH
#define MARK " [wsfs "

GitStash git_stash_start(const GitSite *site, GitProtection *protection)
{
    /* Prune would take the entries that it does not see for garbage. */
    bool shared = site->lifted.has[GUARD_GIT_STASH] || site->lifted.has[GUARD_GIT_OBJECTS];

    if (shared || !site->git_dir || !site->link || site->sealed)
        return (GitStash){.site = site};
    return (GitStash){.site = site,
                      .protection = protection,
                      .mark = g_strconcat(MARK, strrchr(site->link, '/') + 1, "]", NULL),
                      .first_branch = git_ref_branch(site->git_dir)};
}

static bool is_named(const GitStash *stash, const char *path, const char *name)
{
    return stash->mark && path && g_strcmp0(path_below(path, stash->site->common_dir), name) == 0;
}

static bool is_ref_or_log(const GitStash *stash, const char *path)
{
    return is_named(stash, path, REF) || is_named(stash, path, LOG);
}

bool git_stash_may_show(const GitStash *stash, const char *path)
{
    const char *name = stash->mark ? path_below(path, stash->site->common_dir) : NULL;

    return name && (is_ref_or_log(stash, path) || g_str_equal(name, GIT_TABLE_LIST) ||
                    git_name_matches(name, "reftable/*-00000000.ref"));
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
           !git_protection_is_checked_out(stash->protection, branch);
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

/* Those of the host's entries that the run sees; NULL if that is all of them. */
static GPtrArray *seen_part(const GitStash *stash, const GPtrArray *entries)
{
    g_autoptr(GPtrArray) seen = g_ptr_array_new_with_free_func(g_free);
    g_autofree char *branch = entries && entries->len ? git_ref_branch(stash->site->git_dir) : NULL;

    for (unsigned i = 0; entries && i < entries->len; i++)
        if (is_seen(stash, branch, entries->pdata[i]))
            g_ptr_array_add(seen, g_strdup(entries->pdata[i]));
    return entries && seen->len < entries->len ? g_steal_pointer(&seen) : NULL;
}

/* Whether the ref still names an entry that has been dropped. */
static bool ref_is_behind(const GitStore *store, const GPtrArray *entries)
{
    g_autofree char *value = git_store_value(store, REF);

    for (unsigned i = 0; value && i < entries->len; i++)
        if (g_str_has_prefix(entries->pdata[i], value))
            return false;
    return value && *value;
}

static GBytes *show_file(const GitStash *stash, const GitStore *store, const GitItem *item,
                         GBytes *stored)
{
    g_autoptr(GPtrArray) entries = git_store_reflog(store, REF);
    g_autoptr(GPtrArray) seen = seen_part(stash, entries);

    if (!seen)
        return NULL;

    g_autofree char *top = git_reflog_last_id(seen);
    if (*top)
        return item->kind == ITEM_REF ? git_pointer_format("", top) : git_reflog_format(seen);
    /*
     * With no entry, both files are absent. But libgit2 adds only to a log that it finds, and after
     * dropping the last entry git has to find a blank log and the ref, which it then deletes.
     */
    if (stash->locked || (stash->dropped && ref_is_behind(store, entries)))
        return item->kind == ITEM_REF ? NULL : g_bytes_new_static("\n", 1);
    return stored ? g_bytes_new(NULL, 0) : NULL;
}

/* The table that hides the entries of others, and its name; NULL if there are none. */
static GBytes *hiding_table(const GitStash *stash, const GitStack *stack, char **name)
{
    g_autoptr(GPtrArray) entries = stack ? git_stack_reflog(stack, REF, NULL) : NULL;
    g_autoptr(GPtrArray) seen = seen_part(stash, entries);
    GBytes *table = seen ? git_rewrite_table(stack, REF, seen) : NULL;

    *name = table ? git_rewrite_table_name(stack, table, 0) : NULL;
    return table;
}

GBytes *git_stash_content(const GitStash *stash, const GitItem *item, GBytes *stored)
{
    g_auto(GitStore) store = git_store_open(stash->site->common_dir);

    if (is_ref_or_log(stash, item->path))
        return store.is_reftable ? NULL : show_file(stash, &store, item, stored);

    bool is_list = item->kind == ITEM_TABLE_LIST;
    g_autoptr(GitStack) stack = git_stack_open(store.git_dir, store.hash, is_list ? stored : NULL);
    g_autofree char *name = NULL;
    g_autoptr(GBytes) table = hiding_table(stash, stack, &name);
    if (!table)
        return NULL;
    if (is_list)
        return git_rewrite_list(stack, name);
    return git_is_named(item->path, name) ? g_steal_pointer(&table) : NULL;
}

bool git_stash_allows(const GitStash *stash, const GitRefMove *move)
{
    if (!stash->mark || !g_str_has_prefix(move->name, REF " ") ||
        !g_str_equal(move->repository, stash->site->common_dir))
        return true;

    /* The run may have been on any branch, so only the mark can rule an entry out. */
    const char *entry = strchr(*move->new ? move->new : move->old, ' ');
    return entry && strchr(entry + 1, ' ') &&
           (!is_marked(entry + 1, MARK) || is_marked(entry + 1, stash->mark));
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

/* Whether the stash is among the refs that the file holds. */
static bool has_many_refs(const GitStash *stash, const GitItem *item)
{
    return is_named(stash, item->path, "packed-refs") ||
           is_named(stash, item->path, GIT_TABLE_LIST);
}

bool git_stash_decide(const GitStash *stash, const PolicyChange *change, const GitItem *from,
                      const GitItem *to, PolicyDecision *decision)
{
    bool validated = (change->op == POLICY_RENAME && has_many_refs(stash, to)) ||
                     is_ref_or_log(stash, change->to ?: change->path);

    if (change->to && is_ref_or_log(stash, from->path))
        return git_item_refuse(decision, GUARD_GIT_STASH, "it has other workspaces' entries");
    if (validated && S_ISREG(change->type) && change->op != POLICY_ATTRIBUTES)
        git_item_validate(decision, GUARD_GIT_STASH);
    return true;
}

/* Of the host's entries, those that the run sees stay if it wrote them. The rest of it is new. */
static void merge(const GitStash *stash, GPtrArray *entries, const GPtrArray *written)
{
    g_autofree char *branch = git_ref_branch(stash->site->git_dir);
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
static GBytes *packed_refs_with(const GitStore *store, GBytes *content, const char *top)
{
    g_autoptr(GHashTable) refs = git_packed_refs_parse(content, store->hash);
    const char *id = path_type(store->git_dir, REF) ? NULL : top;

    return refs ? git_packed_refs_set(content, store->hash, REF, id) : NULL;
}

/* Returns why `after` is refused, or NULL. */
static const char *mend_file(const GitStash *stash, const GitStore *store, const GitItem *item,
                             GBytes *after, GBytes **mended)
{
    g_autoptr(GPtrArray) entries = git_store_reflog(store, REF);

    if (!entries)
        return LOG " cannot be read";
    if (item->kind == ITEM_REFLOG) {
        g_autoptr(GPtrArray) written = git_reflog_parse(after);

        merge(stash, entries, written);
        *mended = after || entries->len ? git_reflog_format(entries) : NULL;
        return NULL;
    }

    /* Git writes the log first, and on the host the ref is its newest entry. */
    g_autofree char *top = git_reflog_last_id(entries);
    if (*top)
        *mended = item->kind == ITEM_REF ? git_pointer_format("", top)
                                         : packed_refs_with(store, after, top);
    return NULL;
}

/* The run's tables build on the one that hides, so that has to exist once a list names it. */
static bool store_hiding_table(const GitStash *stash, const GitStack *stack, GBytes *list)
{
    g_auto(GStrv) listed = git_reftable_list_parse(list);
    g_autofree char *name = NULL;
    g_autoptr(GBytes) table = hiding_table(stash, stack, &name);

    return !table || !listed || !g_strv_contains((const char *const *)listed, name) ||
           git_rewrite_store_table(stash->site->common_dir, name, table) == 0;
}

static const char *mend_stack(const GitStash *stash, const GitStore *store, GBytes *list,
                              GBytes **mended)
{
    g_autoptr(GitStack) old = git_stack_open(store->git_dir, store->hash, NULL);

    if (!old || !list || !store_hiding_table(stash, old, list))
        return "a table cannot be read or written";

    g_autoptr(GitStack) new = git_stack_open(store->git_dir, store->hash, list);
    g_autoptr(GPtrArray) entries = git_stack_reflog(old, REF, NULL);
    g_autoptr(GPtrArray) written = new ? git_stack_reflog(new, REF, NULL) : NULL;
    if (!entries || !written)
        return "a table is missing or not valid";
    merge(stash, entries, written);

    g_autoptr(GBytes) wanted = git_reflog_format(entries);
    g_autoptr(GBytes) got = git_reflog_format(written);
    g_autofree char *top = git_reflog_last_id(entries);
    g_autofree char *value = git_stack_value(new, REF);
    if (g_bytes_equal(wanted, got) && (!*top || g_strcmp0(value, top) == 0))
        return NULL;
    *mended = git_rewrite_stack(store->git_dir, new, REF, entries);
    return *mended ? NULL : "the table that keeps the entries of others cannot be written";
}

bool git_stash_validate(const GitStash *stash, const GitItem *item, GBytes *after,
                        PolicyDecision *decision)
{
    if (!is_ref_or_log(stash, item->path) && !has_many_refs(stash, item))
        return true;

    g_auto(GitStore) store = git_store_open(stash->site->common_dir);
    const char *why = NULL;
    if (!store.is_reftable && item->kind != ITEM_TABLE_LIST)
        why = mend_file(stash, &store, item, after, &decision->replacement);
    else if (store.is_reftable && item->kind == ITEM_TABLE_LIST)
        why = mend_stack(stash, &store, after, &decision->replacement);
    return !why || git_item_refuse(decision, GUARD_GIT_STASH, why);
}
