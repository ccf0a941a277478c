#include "policy/git/refs/changes.h"

#include <string.h>

#include "policy/base/path.h"
#include "policy/base/text.h"
#include "policy/git/format/reflog.h"
#include "policy/git/refs/store.h"

/* For more names than this, reading all of the tables is quicker than a seek for each. */
#define MOST_SEEKS 2000

/* One comparison of a store with what it is to become. */
typedef struct {
    const GitStore *store;
    GPtrArray *moves;
} Comparison;

/* A ref that git would look for in another directory means nothing here. */
static void add(const Comparison *comparison, const char *name, const char *old, const char *new)
{
    const GitStore *store = comparison->store;

    if (!g_str_equal(old, new) && g_str_equal(git_store_home(store, name), store->git_dir))
        git_moves_add(comparison->moves, store->git_dir, name, old, new);
}

/* The keys that the two do not agree on, sorted. They belong to the tables. */
static GList *differences(GHashTable *one, GHashTable *other)
{
    GHashTableIter iter;
    GList *keys = NULL;
    void *key, *value;

    for (g_hash_table_iter_init(&iter, one); g_hash_table_iter_next(&iter, &key, &value);)
        if (g_strcmp0(value, g_hash_table_lookup(other, key)) != 0)
            keys = g_list_prepend(keys, key);
    for (g_hash_table_iter_init(&iter, other); g_hash_table_iter_next(&iter, &key, NULL);)
        if (!g_hash_table_contains(one, key))
            keys = g_list_prepend(keys, key);
    return g_list_sort(keys, (GCompareFunc)strcmp);
}

/* Adds the entries of `lines` that `others` lacks: those that are lost, or else those that come. */
static void add_missing(const Comparison *comparison, const char *ref, const GPtrArray *lines,
                        const GPtrArray *others, bool are_lost)
{
    g_autoptr(GPtrArray) names = git_entry_names(ref, lines);
    g_autoptr(GPtrArray) other_names = git_entry_names(ref, others);
    g_autoptr(GHashTable) other = g_hash_table_new(g_str_hash, g_str_equal);

    for (unsigned i = 0; i < others->len; i++)
        g_hash_table_insert(other, other_names->pdata[i], others->pdata[i]);
    /* In this order, each position is right when its move is made, and when that is taken back. */
    for (unsigned n = 0; n < lines->len; n++) {
        unsigned i = are_lost ? lines->len - 1 - n : n;

        if (g_strcmp0(g_hash_table_lookup(other, names->pdata[i]), lines->pdata[i]) == 0)
            continue;

        g_autofree char *value = g_strdup_printf("%u %s", i, (char *)lines->pdata[i]);
        git_moves_add(comparison->moves, comparison->store->git_dir, names->pdata[i],
                      are_lost ? value : "", are_lost ? "" : value);
    }
}

/* Takes over both lists of lines, which may be NULL. */
static bool compare_reflogs(const Comparison *comparison, const char *ref, GPtrArray *old_lines,
                            GPtrArray *new_lines)
{
    const GitStore *store = comparison->store;
    g_autoptr(GPtrArray) old = old_lines;
    g_autoptr(GPtrArray) new = new_lines;

    if (!old || !new)
        return false;
    if (!git_ref_name_is_valid(ref) || !g_str_equal(git_store_home(store, ref), store->git_dir))
        return true;
    add_missing(comparison, ref, old, new, true);
    if (g_str_equal(ref, GIT_STASH))
        add_missing(comparison, ref, new, old, false);
    return true;
}

static bool compare_loose(const Comparison *comparison, const char *name, GBytes *after)
{
    const GitStore *store = comparison->store;
    g_autofree char *old = git_store_value(store, name);
    g_autofree char *new =
        after ? git_store_loose_value(store, after) : git_store_packed_value(store, name);

    if (old && new)
        add(comparison, name, old, new);
    return old && new;
}

static bool compare_packed(const Comparison *comparison, GBytes *after)
{
    const GitStore *store = comparison->store;
    g_autoptr(GBytes) before = git_store_packed(store);
    g_autoptr(GHashTable) old = before ? git_packed_refs_parse(before, store->hash) : NULL;
    g_autoptr(GHashTable) new = git_packed_refs_parse(after, store->hash);

    if (!old || !new)
        return false;

    g_autoptr(GList) names = differences(old, new);
    for (const GList *name = names; name; name = name->next) {
        const char *id = g_hash_table_lookup(new, name->data);

        /* Git packs nothing else, but would find a packed MERGE_HEAD in every worktree. */
        if (id && !g_str_has_prefix(name->data, "refs/"))
            return false;
        /* A loose ref hides a packed one. */
        if (!git_ref_name_is_valid(name->data) || path_type(store->git_dir, name->data) != S_IFREG)
            add(comparison, name->data, g_hash_table_lookup(old, name->data) ?: "", id ?: "");
    }
    return true;
}

/* Two stacks that have their first `common` tables in common. Only the others are scanned. */
typedef struct {
    const GitStack *old, *new;
    unsigned common;
} Stacks;

static GHashTable *read_top(const Stacks *stacks, const GitStack *stack, ReftableSection section)
{
    return git_stack_read(stack, stacks->common, stack->tables->len, section, NULL);
}

static bool compare_table_refs(const Comparison *comparison, const Stacks *stacks)
{
    g_autoptr(GHashTable) old = read_top(stacks, stacks->old, REFTABLE_REFS);
    g_autoptr(GHashTable) new = read_top(stacks, stacks->new, REFTABLE_REFS);
    g_autoptr(GList) names = old && new ? differences(old, new) : NULL;
    bool seeks = g_list_length(names) <= MOST_SEEKS;
    g_autoptr(GHashTable) base = NULL;

    for (const GList *name = names; name; name = name->next) {
        if (seeks)
            g_clear_pointer(&base, g_hash_table_unref);
        if (!base)
            base = git_stack_read(stacks->old, 0, stacks->common, REFTABLE_REFS,
                                  seeks ? name->data : NULL);
        /* With a space, it would pass for an entry. */
        if (!base || strchr(name->data, ' '))
            return false;

        const char *below = g_hash_table_lookup(base, name->data) ?: "";
        add(comparison, name->data, g_hash_table_lookup(old, name->data) ?: below,
            g_hash_table_lookup(new, name->data) ?: below);
    }
    return old && new;
}

static bool compare_table_logs(const Comparison *comparison, const Stacks *stacks)
{
    g_autoptr(GHashTable) old = read_top(stacks, stacks->old, REFTABLE_LOGS);
    g_autoptr(GHashTable) new = read_top(stacks, stacks->new, REFTABLE_LOGS);
    g_autoptr(GList) keys = old && new ? differences(old, new) : NULL;
    g_autoptr(GHashTable) compared = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    guint64 last = git_stack_last_update(stacks->old);

    for (const GList *key = keys; key; key = key->next) {
        g_autofree char *ref = g_strndup(key->data, strlen(key->data) - REFTABLE_LOG_SUFFIX);
        bool is_append = git_reftable_update_of(key->data) > last && !g_str_equal(ref, GIT_STASH);

        if (!is_append && g_hash_table_add(compared, g_strdup(ref)) &&
            !compare_reflogs(comparison, ref, git_stack_reflog(stacks->old, ref, NULL),
                             git_stack_reflog(stacks->new, ref, NULL)))
            return false;
    }
    return old && new;
}

static bool compare_stacks(const Comparison *comparison, GBytes *list)
{
    const GitStore *store = comparison->store;
    g_autoptr(GitStack) old = git_stack_open(store->git_dir, store->hash, NULL);
    g_autoptr(GitStack) new = git_stack_open(store->git_dir, store->hash, list);
    Stacks stacks = {old, new, 0};

    if (!old || !new)
        return false;
    while (old->names[stacks.common] &&
           g_strcmp0(old->names[stacks.common], new->names[stacks.common]) == 0)
        stacks.common++;
    return compare_table_refs(comparison, &stacks) && compare_table_logs(comparison, &stacks);
}

static bool compare(const Comparison *comparison, const char *file, GBytes *after)
{
    const GitStore *store = comparison->store;
    const char *logged = path_below(file, "logs");

    /* Without its list, a stack is no longer a store whose refs could be set. */
    if (store->is_reftable)
        return after && g_str_equal(file, GIT_TABLE_LIST) && compare_stacks(comparison, after);
    if (logged)
        return compare_reflogs(comparison, logged, git_store_reflog(store, logged),
                               git_reflog_parse(after));
    if (g_str_equal(file, "packed-refs"))
        return g_str_equal(store->git_dir, store->common_dir) && compare_packed(comparison, after);
    return (g_str_equal(file, "HEAD") || g_str_has_prefix(file, "refs/")) &&
           compare_loose(comparison, file, after);
}

GPtrArray *git_ref_changes(const char *git_dir, const char *file, GBytes *after)
{
    /* The last answer. The reference to `after` keeps its address from being used again. */
    static struct {
        GMutex lock; /* no other lock is taken under it */
        char *path;
        GBytes *after;
        GPtrArray *moves;
    } last;
    g_autofree char *path = g_build_filename(git_dir, file, NULL);
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&last.lock);

    if (after && after == last.after && g_str_equal(path, last.path))
        return g_ptr_array_ref(last.moves);
    g_clear_pointer(&locker, g_mutex_locker_free);

    g_auto(GitStore) store = git_store_open(git_dir);
    g_autoptr(GPtrArray) moves = git_moves_new();
    if (!compare(&(Comparison){&store, moves}, file, after))
        return NULL;

    g_mutex_lock(&last.lock);
    g_clear_pointer(&last.after, g_bytes_unref);
    g_clear_pointer(&last.moves, g_ptr_array_unref);
    g_free(last.path);
    last.path = g_steal_pointer(&path);
    last.after = after ? g_bytes_ref(after) : NULL;
    last.moves = g_ptr_array_ref(moves);
    g_mutex_unlock(&last.lock);
    return g_steal_pointer(&moves);
}
