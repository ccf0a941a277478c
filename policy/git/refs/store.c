#include "policy/git/refs/store.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>

#include "policy/base/stamp.h"
#include "policy/git/disk.h"
#include "policy/git/format/reflog.h"
#include "policy/git/format/refs.h"
#include "policy/rules/types.h"

#define CACHE_FILES 64
#define STACK_TRIES 8

/* A file as it was when it had that stamp. */
typedef struct {
    Stamp stamp;
    GBytes *content;
} Cached;

static GMutex cache_lock; /* no other lock is taken under it */
static GHashTable *cache; /* path to Cached */

static void cached_free(void *cached)
{
    g_bytes_unref(((Cached *)cached)->content);
    g_free(cached);
}

/* The content of DIR/NAME; else NULL and errno. */
static GBytes *read_cached(const char *dir, const char *name)
{
    g_autofree char *path = g_build_filename(dir, name, NULL);
    Cached now;

    if (!stamp_read(AT_FDCWD, path, 0, &now.stamp))
        return NULL;

    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&cache_lock);
    if (!cache)
        cache = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, cached_free);

    const Cached *known = g_hash_table_lookup(cache, path);
    if (known && stamp_equal(&known->stamp, &now.stamp))
        return g_bytes_ref(known->content);

    bool is_settled = !stamp_unsettled_for(&now.stamp, false);
    now.content = git_file_follow(dir, name, POLICY_INDEX_LIMIT);
    if (!now.content || !is_settled)
        return now.content;
    if (g_hash_table_size(cache) >= CACHE_FILES)
        g_hash_table_remove_all(cache);
    g_hash_table_insert(cache, g_steal_pointer(&path), g_memdup2(&now, sizeof now));
    return g_bytes_ref(now.content);
}

/* Stacks of reftables. */

GStrv git_stack_names(const char *dir)
{
    g_autofree char *path = g_build_filename(dir, GIT_TABLE_LIST, NULL);
    g_autoptr(GBytes) list = git_file_read(path, POLICY_CONTENT_LIMIT);

    return list || errno == ENOENT ? git_reftable_list_parse(list) : NULL;
}

void git_stack_free(GitStack *stack)
{
    g_strfreev(stack->names);
    g_ptr_array_unref(stack->tables);
    g_free(stack);
}

/* Takes over `names`, which may be NULL. */
static GitStack *open_tables(const char *dir, GitHash hash, GStrv names)
{
    g_autofree char *tables = g_build_filename(dir, "reftable", NULL);
    g_autoptr(GitStack) stack = g_new(GitStack, 1);

    *stack = (GitStack){hash, names, g_ptr_array_new_with_free_func((GDestroyNotify)g_bytes_unref)};
    for (char **name = names; name && *name; name++) {
        GBytes *table = read_cached(tables, *name);

        if (!table)
            return NULL;
        g_ptr_array_add(stack->tables, table);
    }
    return names ? g_steal_pointer(&stack) : NULL;
}

GitStack *git_stack_open(const char *dir, GitHash hash, GBytes *list)
{
    GitStack *stack = list ? open_tables(dir, hash, git_reftable_list_parse(list)) : NULL;

    /* Git may compact the tables between our reading the list and them. */
    for (int tries = 0; !list && !stack && tries < STACK_TRIES; tries++)
        stack = open_tables(dir, hash, git_stack_names(dir));
    return stack;
}

GHashTable *git_stack_read(const GitStack *stack, unsigned first, unsigned end,
                           ReftableSection section, const char *only)
{
    g_autoptr(GHashTable) records = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, g_free);

    for (unsigned i = first; i < end; i++)
        if (!git_reftable_read(stack->tables->pdata[i], stack->hash, section, only, records))
            return NULL;
    return g_steal_pointer(&records);
}

char *git_stack_value(const GitStack *stack, const char *name)
{
    g_autoptr(GHashTable) refs = git_stack_read(stack, 0, stack->tables->len, REFTABLE_REFS, name);

    return refs ? g_strdup(g_hash_table_lookup(refs, name) ?: "") : NULL;
}

GPtrArray *git_stack_reflog(const GitStack *stack, const char *name, GPtrArray *keys)
{
    g_autoptr(GHashTable) log = git_stack_read(stack, 0, stack->tables->len, REFTABLE_LOGS, name);

    if (!log)
        return NULL;

    g_autoptr(GList) sorted = g_list_sort(g_hash_table_get_keys(log), (GCompareFunc)strcmp);
    GPtrArray *lines = g_ptr_array_new_with_free_func(g_free);
    for (const GList *key = sorted; key; key = key->next) {
        const char *line = g_hash_table_lookup(log, key->data);

        if (*line)
            g_ptr_array_add(lines, g_strdup(line));
        if (*line && keys)
            g_ptr_array_add(keys, g_strdup(key->data));
    }
    return lines;
}

guint64 git_stack_last_update(const GitStack *stack)
{
    guint64 last = 0;

    for (unsigned i = 0; i < stack->tables->len; i++)
        last = MAX(last, git_reftable_last_update(stack->tables->pdata[i]));
    return last;
}

/* Either format. */

/* Most configs have no such key, and need not be parsed. */
static bool says_reftable(GBytes *content)
{
    size_t size = 0;
    const char *text = content ? g_bytes_get_data(content, &size) : NULL;

    if (!text || !memmem(text, size, "reftable", strlen("reftable")))
        return false;

    g_autoptr(GitConfig) config = git_config_parse(content);
    const GitSetting *storage = git_config_find(config, "extensions.refstorage");
    return storage && g_strcmp0(storage->value, "reftable") == 0;
}

GitStore git_store_open(const char *git_dir)
{
    GitStore store = {git_dir, .common_dir = git_common_dir(git_dir)};
    g_autoptr(GBytes) config = read_cached(store.common_dir, "config");

    store.hash = config || errno == ENOENT ? git_hash_of_config(config) : GIT_HASH_UNKNOWN;
    store.is_reftable = says_reftable(config);
    return store;
}

void git_store_clear(GitStore *store)
{
    g_free(store->common_dir);
}

bool git_ref_is_per_worktree(const char *name)
{
    return !strchr(name, '/') || g_str_has_prefix(name, "refs/bisect/") ||
           g_str_has_prefix(name, "refs/rewritten/") || g_str_has_prefix(name, "refs/worktree/");
}

const char *git_store_home(const GitStore *store, const char *name)
{
    return git_ref_is_per_worktree(name) ? store->git_dir : store->common_dir;
}

GBytes *git_store_packed(const GitStore *store)
{
    GBytes *content = read_cached(store->common_dir, "packed-refs");

    return content || errno != ENOENT ? content : g_bytes_new(NULL, 0);
}

char *git_store_packed_value(const GitStore *store, const char *name)
{
    g_autoptr(GBytes) content = git_store_packed(store);

    return content && store->hash ? git_packed_refs_find(content, store->hash, name) : NULL;
}

char *git_store_loose_value(const GitStore *store, GBytes *content)
{
    g_autofree char *value = git_pointer_parse(content, "");
    size_t digits = 2 * (size_t)store->hash;

    if (value && g_str_has_prefix(value, GIT_SYMBOLIC) &&
        git_ref_name_is_valid(value + strlen(GIT_SYMBOLIC)))
        return g_steal_pointer(&value);
    if (value && git_starts_with_id(value, digits) && !value[digits])
        return g_steal_pointer(&value);
    return g_strdup(GIT_REF_BROKEN);
}

char *git_store_value(const GitStore *store, const char *name)
{
    const char *home = git_store_home(store, name);

    if (!git_ref_name_is_valid(name))
        return NULL;
    if (store->is_reftable) {
        g_autoptr(GitStack) stack = git_stack_open(home, store->hash, NULL);

        return stack ? git_stack_value(stack, name) : NULL;
    }

    g_autofree char *path = g_build_filename(home, name, NULL);
    g_autoptr(GBytes) loose = git_file_read(path, GIT_POINTER_LIMIT);
    if (loose || errno == EFBIG)
        return git_store_loose_value(store, loose);
    /* A loose ref that a mode keeps us from reading still overrides the packed one. */
    bool is_absent = errno == ENOENT || errno == ENOTDIR || errno == EISDIR;
    return is_absent ? git_store_packed_value(store, name) : NULL;
}

GPtrArray *git_store_reflog(const GitStore *store, const char *name)
{
    const char *home = git_store_home(store, name);

    if (!git_ref_name_is_valid(name))
        return NULL;
    if (store->is_reftable) {
        g_autoptr(GitStack) stack = git_stack_open(home, store->hash, NULL);

        return stack ? git_stack_reflog(stack, name, NULL) : NULL;
    }

    g_autofree char *file = g_build_filename("logs", name, NULL);
    g_autoptr(GBytes) log = git_file_follow(home, file, POLICY_INDEX_LIMIT);
    return log || errno == ENOENT || errno == ENOTDIR || errno == EISDIR ? git_reflog_parse(log)
                                                                         : NULL;
}

/* A name must not depend on the other lines. Those that cannot be told apart are counted. */
GPtrArray *git_entry_names(const char *ref, const GPtrArray *lines)
{
    g_autoptr(GHashTable) counts = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    GPtrArray *names = g_ptr_array_new_with_free_func(g_free);

    for (unsigned i = 0; i < lines->len; i++) {
        const char *line = lines->pdata[i];
        GString *name = g_string_new(ref);

        g_string_append_printf(name, " %.*s", (int)strcspn(line, " "), line);
        /* Each entry of the stash is a commit of its own. */
        if (!g_str_equal(ref, GIT_STASH))
            g_string_append_printf(name, " %08x", g_str_hash(line));

        unsigned count = GPOINTER_TO_UINT(g_hash_table_lookup(counts, name->str)) + 1;
        g_hash_table_insert(counts, g_strdup(name->str), GUINT_TO_POINTER(count));
        if (count > 1)
            g_string_append_printf(name, " %u", count);
        g_ptr_array_add(names, g_string_free(name, FALSE));
    }
    return names;
}
