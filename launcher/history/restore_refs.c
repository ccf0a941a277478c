#include "launcher/history/restore_refs.h"

#include <string.h>

#include "fs/record/git_state.h"
#include "launcher/store/git.h"
#include "policy/base/file.h"
#include "policy/git/disk.h"
#include "policy/git/format/reflog.h"

#define SYMBOLIC "ref: "
#define MESSAGE "wsfs undo"

typedef struct {
    const Restore *restore;
    StepSaver *saver;
    const GitLayout *layout;
    HostGit *git;
    GitState *state;
    GHashTable *checkouts; /* branch to the checkout that is on it, or "" */
} Refs;

/* A change to make. */
typedef struct {
    const RefChange *ref;
    char *now;
} Update;

static void update_clear(void *data)
{
    g_free(((Update *)data)->now);
}

static void tell(const Refs *refs, const RefChange *ref, OutcomeKind kind, const char *why)
{
    if (kind == OUTCOME_RESTORED && !*ref->was)
        kind = OUTCOME_REMOVED;
    outcomes_add(refs->restore->outcomes, kind, true, ref->name, why);
}

static void find_checkouts(Refs *refs)
{
    g_autofree char *text = host_git_text(
        refs->git,
        GIT_ARGUMENTS("for-each-ref", "--format=%(refname) %(worktreepath)", "refs/heads/"), NULL);
    g_auto(GStrv) lines = g_strsplit(text ? text : "", "\n", -1);

    for (char **line = lines; *line; line++) {
        const char *space = strchr(*line, ' ');

        if (space)
            g_hash_table_insert(refs->checkouts, g_strndup(*line, space - *line),
                                g_strdup(space + 1));
    }
}

static bool changes_head(const Changeset *set)
{
    for (guint i = 0; i < set->refs->len; i++) {
        const RefChange *ref = set->refs->pdata[i];

        if (g_str_equal(ref->name, "HEAD"))
            return true;
    }
    return false;
}

/* Whether a branch will be left once those that the steps made have gone. */
static bool has_older_branch(const Refs *refs)
{
    guint left = g_hash_table_size(refs->checkouts);

    for (guint i = 0; i < refs->restore->set->refs->len; i++) {
        const RefChange *ref = refs->restore->set->refs->pdata[i];

        left -= !*ref->was && g_hash_table_contains(refs->checkouts, ref->name);
    }
    return left > 0;
}

/* Tells why the ref has to stay, if it does. */
static bool must_stay(const Refs *refs, const RefChange *ref, const char *now)
{
    const Restore *restore = refs->restore;
    bool is_head = g_str_equal(ref->name, "HEAD") && g_str_has_prefix(ref->was, SYMBOLIC);
    const char *checkout =
        g_hash_table_lookup(refs->checkouts, is_head ? ref->was + strlen(SYMBOLIC) : ref->name);
    bool is_here = checkout && g_str_equal(checkout, refs->layout->top);

    if (checkout && *checkout && !is_here && !restore->moves_any_ref) {
        g_autofree char *why = g_strdup_printf("the branch is checked out in %s", checkout);

        tell(refs, ref, OUTCOME_FAILED, why);
        return true;
    }
    if (restore->force)
        return false;
    if (ref->foreign ||
        (!git_state_same(ref->name, now, ref->now) && g_strcmp0(now, ref->or_now) != 0)) {
        tell(refs, ref, OUTCOME_KEPT, "someone else has moved it since");
    } else if (is_here && !*ref->was && !changes_head(restore->set) && has_older_branch(refs)) {
        tell(refs, ref, OUTCOME_KEPT, "it has been checked out since");
    } else {
        return false;
    }
    return true;
}

/* One transaction, in which git checks each old value under the ref's lock. */
static bool transact(const Refs *refs, const Update *updates, guint count, GError **error)
{
    g_autoptr(GString) input = g_string_new(NULL);

    for (const Update *update = updates; update < updates + count; update++) {
        const char *was = update->ref->was;
        const char *old = g_str_has_prefix(update->now, SYMBOLIC) ? "" : update->now;
        const char *verb = !*was ? "delete" : *update->now ? "update" : "create";

        /* A run can have put anything in a value, so each ends with a NUL. */
        g_string_append_printf(input, "option no-deref%c%s %s%c", 0, verb, update->ref->name, 0);
        if (*was)
            g_string_append_printf(input, "%s%c", was, 0);
        if (!*was || *update->now)
            g_string_append_printf(input, "%s%c", old, 0);
    }

    g_autoptr(GBytes) bytes = g_bytes_new_static(input->str, input->len);
    return host_git_run(refs->git, GIT_ARGUMENTS("update-ref", "-m", MESSAGE, "-z", "--stdin"),
                        bytes, NULL, error) == 0;
}

/* A reflog in a reftable cannot be rewritten, but the entry that a run pushed can be dropped. */
static bool pops_stash(const Refs *refs, const RefChange *ref)
{
    g_autofree char *below =
        g_str_equal(ref->name, STASH_REF)
            ? host_git_text(refs->git,
                            GIT_ARGUMENTS("rev-parse", "-q", "--verify", (STASH_REF "@{1}")), NULL)
            : NULL;

    return g_strcmp0(below, ref->was) == 0;
}

static void update_one(const Refs *refs, const Update *update)
{
    const RefChange *ref = update->ref;
    g_autoptr(GError) error = NULL;

    if (g_str_has_prefix(ref->was, SYMBOLIC))
        host_git_run(refs->git,
                     GIT_ARGUMENTS("symbolic-ref", "-m", MESSAGE, "--", ref->name,
                                   ref->was + strlen(SYMBOLIC)),
                     NULL, NULL, &error);
    else if (pops_stash(refs, ref))
        host_git_run(refs->git, GIT_ARGUMENTS("stash", "drop", "-q"), NULL, NULL, &error);
    else
        transact(refs, update, 1, &error);
    if (error)
        save_ref(refs->saver, ref->name, ref->was, update->now);
    tell(refs, ref, error ? OUTCOME_FAILED : OUTCOME_RESTORED, error ? error->message : NULL);
}

static void update_all(const Refs *refs, const GArray *list, bool together)
{
    const Update *updates = (const Update *)(void *)list->data;

    for (guint i = 0; refs->saver && i < list->len; i++)
        save_ref(refs->saver, updates[i].ref->name, updates[i].now, updates[i].ref->was);

    bool done =
        !refs->saver || (together && list->len > 1 && transact(refs, updates, list->len, NULL));
    for (guint i = 0; i < list->len; i++) {
        if (done)
            tell(refs, updates[i].ref, OUTCOME_RESTORED, NULL);
        else
            update_one(refs, &updates[i]);
    }
}

static int position_in(const char *entry)
{
    return (int)g_ascii_strtoll(entry, NULL, 10);
}

/*
 * First those that go, the last one first, so that each keeps its position until then. The others
 * come back in the reverse order of their removal; those removed together, from the bottom.
 */
static int compare_entries(const void *one, const void *other)
{
    const Update *first = one, *second = other;
    const RefChange *a = first->ref, *b = second->ref;

    if (!*a->was && !*b->was)
        return position_in(second->now) - position_in(first->now);
    if (!*a->was || !*b->was)
        return *a->was ? 1 : -1;
    if (a->time != b->time)
        return a->time > b->time ? -1 : 1;
    return position_in(a->was) - position_in(b->was);
}

static void edit_stash(GPtrArray *lines, const RefChange *ref)
{
    char *line;
    guint position = (guint)g_ascii_strtoull(ref->was, &line, 10);

    for (guint i = lines->len; !*line && i-- > 0;)
        if (g_str_has_prefix(lines->pdata[i], ref->name + strlen(STASH_ENTRY)))
            g_ptr_array_remove_index(lines, i);
    if (*line)
        g_ptr_array_insert(lines, (gint)MIN(position, lines->len), g_strdup(line + 1));
}

static int put_bytes(Direct *direct, const char *path, GBytes *bytes)
{
    return direct_put(direct, path, &(DirectFile){.bytes = bytes, .mode = 0644});
}

/* No command of git's can put an entry back as it was. Holding the lock, this does what git would.
 */
static int rewrite_stash(const Refs *refs, const GArray *entries, const char *lock, bool *is_empty)
{
    Direct *direct = refs->restore->direct;
    g_autofree char *log = g_build_filename(refs->layout->common_dir, STASH_LOG, NULL);
    g_autofree char *ref = g_build_filename(refs->layout->common_dir, STASH_REF, NULL);
    g_autoptr(GBytes) stored = git_file_read(log, GIT_FILE_LIMIT);
    g_autoptr(GPtrArray) lines = stored            ? git_reflog_parse(stored)
                                 : errno == ENOENT ? g_ptr_array_new_with_free_func(g_free)
                                                   : NULL;

    if (!lines)
        return -EBADMSG;
    for (guint i = 0; i < entries->len; i++) {
        const Update *entry = &g_array_index(entries, Update, i);

        /* The gate records a ref only after its change. */
        if (!*entry->ref->was)
            save_ref(refs->saver, entry->ref->name, entry->now, "");
        edit_stash(lines, entry->ref);
    }

    g_autoptr(GBytes) content = git_reflog_format(lines);
    int result = put_bytes(direct, log, content);
    if (result < 0 || (*is_empty = lines->len == 0))
        return result;

    const char *top = lines->pdata[lines->len - 1];
    g_autofree char *id = g_strdup_printf("%.*s\n", (int)strcspn(top, " "), top);
    g_autoptr(GBytes) value = g_bytes_new(id, strlen(id));
    result = direct_rewrite(direct, lock, 0, &(DirectFile){.bytes = value});
    return result < 0 ? result : direct_rename(direct, lock, ref);
}

static void update_stash(const Refs *refs, GArray *entries)
{
    Direct *direct = refs->restore->direct;
    g_autofree char *lock = g_build_filename(refs->layout->common_dir, STASH_REF ".lock", NULL);
    int result =
        refs->saver ? direct_create(direct, lock, &(DirectFile){.fd = -1, .mode = 0644}) : 0;
    bool is_locked = refs->saver && result == 0, is_empty = false;

    g_array_sort(entries, compare_entries);
    if (is_locked)
        result = rewrite_stash(refs, entries, lock, &is_empty);

    g_autofree char *why = result < 0 ? direct_why(direct, result) : NULL;
    if (is_locked && (result < 0 || is_empty))
        direct_remove(direct, lock);
    if (is_empty) {
        g_autofree char *top = git_state_value(refs->state, STASH_REF);

        host_git_run(refs->git, GIT_ARGUMENTS("update-ref", "-d", STASH_REF, top), NULL, NULL,
                     NULL);
    }
    for (guint i = 0; i < entries->len; i++)
        tell(refs, g_array_index(entries, Update, i).ref, why ? OUTCOME_FAILED : OUTCOME_RESTORED,
             why);
}

/* An undo that was killed may have written the stash's reflog, and not yet its ref. */
static bool may_have_torn_stash(const GPtrArray *changes)
{
    for (guint i = 0; i < changes->len; i++) {
        const RefChange *ref = changes->pdata[i];

        if (ref->counts && ref->or_now && g_str_has_prefix(ref->name, STASH_ENTRY))
            return true;
    }
    return false;
}

/* Git changes no ref whose file it cannot read, so that goes first. *now is what is left. */
static void remove_if_broken(const Refs *refs, const RefChange *ref, char **now)
{
    g_autofree char *path = refs->saver ? git_state_broken_file(refs->state, ref->name) : NULL;

    if (path && direct_remove(refs->restore->direct, path) == 0) {
        g_free(*now);
        *now = git_state_value(refs->state, ref->name);
    }
}

/* In the order to make them: a ref that goes may be in the way of one that comes. */
typedef enum {
    DELETIONS,
    VALUES,
    SINGLES,
    ENTRIES,
    LISTS
} List;

static List list_of(const RefChange *ref)
{
    if (g_str_has_prefix(ref->name, STASH_ENTRY))
        return ENTRIES;
    /* Git takes an update of HEAD and one of its branch for the same. */
    if (g_str_has_prefix(ref->was, SYMBOLIC) || !strchr(ref->name, '/') ||
        g_str_equal(ref->name, STASH_REF))
        return SINGLES;
    return *ref->was ? VALUES : DELETIONS;
}

void restore_refs(const Restore *restore, StepSaver *saver)
{
    const GPtrArray *changes = restore->set->refs;
    const GitLayout *layout = restore->set->timeline->git;
    g_autoptr(GError) error = NULL;
    g_autoptr(HostGit) git = layout && changes->len > 0 ? host_git_new(layout->top, &error) : NULL;
    g_autoptr(GitState) state = git_state_new(layout);
    g_autoptr(GHashTable) checkouts =
        g_hash_table_new_full(g_str_hash, g_str_equal, g_free, g_free);
    Refs refs = {restore, saver, layout, git, state, checkouts};
    GArray *lists[LISTS];

    for (List list = 0; list < LISTS; list++)
        g_array_set_clear_func(lists[list] = g_array_new(FALSE, FALSE, sizeof(Update)),
                               update_clear);
    if (git)
        find_checkouts(&refs);
    for (guint i = 0; i < changes->len; i++) {
        const RefChange *ref = changes->pdata[i];
        bool may_differ = ref_is_changed(ref) || (ref->counts && ref->or_now);
        g_autofree char *now = git && may_differ ? git_state_value(state, ref->name) : NULL;

        if (!git && ref_is_changed(ref))
            tell(&refs, ref, OUTCOME_FAILED, error ? error->message : "the repository has gone");
        if (!now || git_state_same(ref->name, now, ref->was) || must_stay(&refs, ref, now))
            continue;
        remove_if_broken(&refs, ref, &now);
        g_array_append_vals(lists[list_of(ref)], &(Update){ref, g_steal_pointer(&now)}, 1);
    }
    for (List list = 0; list < LISTS; list++) {
        if (list != ENTRIES)
            update_all(&refs, lists[list], list != SINGLES);
        else if (lists[list]->len > 0 || (git && may_have_torn_stash(changes)))
            update_stash(&refs, lists[list]);
        g_array_unref(lists[list]);
    }
}
