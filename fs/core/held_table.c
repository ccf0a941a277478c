#include "fs/core/held_table.h"

#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/file.h>

#include "fs/core/thread.h"
#include "policy/base/file.h"
#include "policy/base/open.h"
#include "policy/base/text.h"

#define FILE_LIMIT ((size_t)256 * 1024 * 1024)

/* The file is written afresh when it has grown to twice its size, and by this much. */
#define SLACK ((size_t)64 * 1024)

struct HeldTable {
    int dir;
    Fd lock_file;
    atomic_uint size;

    pthread_mutex_t changing; /* keeps out our own threads, as `lock_file` does other processes */
    unsigned depth;           /* of that */

    pthread_mutex_t file_lock; /* over reading and writing the file, and the next four fields */
    Stamp stamp;               /* of the file as we know it */
    size_t rewrite_at;         /* 0 when it is missing, damaged or torn */
    bool is_damaged;
    GHashTable *news;

    pthread_mutex_t lock; /* over `entries`, which only the holder of `file_lock` changes */
    GTree *entries;       /* by path */
};

static void clear_entry(void *data)
{
    HeldEntry *entry = data;
    const char *texts[] = {entry->path, entry->base, entry->config, entry->lost};

    for (size_t i = 0; i < G_N_ELEMENTS(texts); i++)
        g_free((char *)texts[i]);
}

void held_entry_unref(HeldEntry *entry)
{
    g_atomic_rc_box_release_full(entry, clear_entry);
}

static int compare_paths(const void *one, const void *other, void *data G_GNUC_UNUSED)
{
    return strcmp(one, other);
}

static GTree *entries_new(void)
{
    return g_tree_new_full(compare_paths, NULL, NULL, (GDestroyNotify)held_entry_unref);
}

static void apply(void *entries, const HeldEntry *entry)
{
    if (entry->state == HELD_GONE) {
        g_tree_remove(entries, entry->path);
        return;
    }

    HeldEntry *copy = g_atomic_rc_box_new0(HeldEntry);
    copy->path = g_strdup(entry->path);
    copy->state = entry->state;
    copy->time = entry->time;
    copy->base = g_strdup(entry->base);
    copy->config = g_strdup(entry->config);
    copy->lost = g_strdup(entry->lost ?: "");
    g_tree_replace(entries, (char *)copy->path, copy);
}

static void note_differences(HeldTable *table, GTree *entries, GTree *others)
{
    for (GTreeNode *node = g_tree_node_first(entries); node; node = g_tree_node_next(node)) {
        const HeldEntry *entry = g_tree_node_value(node);
        const HeldEntry *other = g_tree_lookup(others, entry->path);

        if (!other || other->time != entry->time)
            g_hash_table_add(table->news, g_strdup(entry->path));
    }
}

static int catch_up(HeldTable *table)
{
    HOLD(&table->file_lock);
    g_auto(Fd) fd = open_beneath(table->dir, "table", O_RDONLY | O_NONBLOCK, 0);
    g_autoptr(GBytes) content = NULL;
    struct stat st;
    int result = fd < 0 ? fd : sys(fstat(fd, &st));

    if (result < 0)
        return result == -ENOENT ? 0 : result;

    Stamp stamp = stamp_of(&st);
    if (stamp_equal(&stamp, &table->stamp) || (result = file_read(fd, FILE_LIMIT, &content)) < 0)
        return result;

    size_t size;
    const char *data = g_bytes_get_data(content, &size);
    g_autoptr(GTree) entries = entries_new();
    HeldReading reading = held_format_read(data, size, apply, entries);
    if (reading.is_newer)
        return -EPROTO;
    table->is_damaged = reading.is_damaged;
    note_differences(table, entries, table->entries);
    note_differences(table, table->entries, entries);
    table->stamp = stamp;
    /* How much of it is still needed is not known, so a long one is written afresh once. */
    table->rewrite_at = reading.is_torn || reading.is_damaged ? 0 : MAX(table->rewrite_at, SLACK);

    HOLD(&table->lock);
    g_tree_unref(table->entries);
    table->entries = g_steal_pointer(&entries);
    table->size = (unsigned)g_tree_nnodes(table->entries);
    return 0;
}

int held_table_open(int dir, HeldTable **opened)
{
    HeldTable *table = *opened = g_new0(HeldTable, 1);

    table->dir = dir;
    table->lock_file = open_beneath(dir, "lock", O_RDWR | O_CREAT | O_NONBLOCK, 0600);
    table->entries = entries_new();
    table->news = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    table->changing = (pthread_mutex_t)PTHREAD_RECURSIVE_MUTEX_INITIALIZER_NP;
    pthread_mutex_init(&table->file_lock, NULL);
    pthread_mutex_init(&table->lock, NULL);

    int result = table->lock_file < 0 ? table->lock_file : catch_up(table);
    g_hash_table_remove_all(table->news);
    return result;
}

void held_table_free(HeldTable *table)
{
    fd_clear(&table->lock_file);
    g_tree_unref(table->entries);
    g_hash_table_unref(table->news);
    g_free(table);
}

unsigned held_table_size(HeldTable *table)
{
    return table->size;
}

bool held_table_is_damaged(HeldTable *table)
{
    HOLD(&table->file_lock);
    return table->is_damaged;
}

HeldEntry *held_table_find(HeldTable *table, const char *path)
{
    HOLD(&table->lock);
    HeldEntry *entry = g_tree_lookup(table->entries, path);

    return entry ? g_atomic_rc_box_acquire(entry) : NULL;
}

GPtrArray *held_table_below(HeldTable *table, const char *dir)
{
    if (table->size == 0)
        return NULL;

    g_autofree char *prefix = g_strconcat(dir, g_str_equal(dir, "/") ? "" : "/", NULL);
    GPtrArray *found = NULL;

    HOLD(&table->lock);
    for (GTreeNode *node = g_tree_lower_bound(table->entries, prefix);
         node && g_str_has_prefix(g_tree_node_key(node), prefix); node = g_tree_node_next(node)) {
        found = found ?: g_ptr_array_new_with_free_func((GDestroyNotify)held_entry_unref);
        g_ptr_array_add(found, g_atomic_rc_box_acquire(g_tree_node_value(node)));
    }
    return found;
}

bool held_table_catch_up(HeldTable *table)
{
    return catch_up(table) == 0;
}

GPtrArray *held_table_take_news(HeldTable *table)
{
    GPtrArray *paths = g_ptr_array_new_with_free_func(g_free);
    GHashTableIter each;
    void *path;

    catch_up(table);
    HOLD(&table->file_lock);
    g_hash_table_iter_init(&each, table->news);
    while (g_hash_table_iter_next(&each, &path, NULL))
        g_ptr_array_add(paths, path);
    g_hash_table_steal_all(table->news);
    return paths;
}

int held_table_lock(HeldTable *table)
{
    pthread_mutex_lock(&table->changing);
    if (table->depth++ > 0)
        return 0;

    int result = sys(TEMP_FAILURE_RETRY(flock(table->lock_file, LOCK_EX)));
    if (result == 0)
        result = catch_up(table);
    if (result < 0)
        held_table_unlock(table);
    return result;
}

void held_table_unlock(HeldTable *table)
{
    if (--table->depth == 0)
        flock(table->lock_file, LOCK_UN);
    pthread_mutex_unlock(&table->changing);
}

static int write_file(HeldTable *table, const char *name, int flags, const GString *text)
{
    g_auto(Fd) fd = open_beneath(table->dir, name, O_WRONLY | O_CREAT | O_NONBLOCK | flags, 0600);
    int result = fd < 0 ? fd : file_send(fd, text->str, text->len);

    /* The umask is that of whichever program's request came last. */
    if (result == 0 && (flags & O_TRUNC))
        result = sys(fchmod(fd, 0600)) ?: sys(fdatasync(fd));
    return result;
}

static int rewrite(HeldTable *table)
{
    g_autoptr(GString) text = g_string_new(HELD_HEADER);

    /* The server can tell nobody, so it leaves that to a later reader. */
    if (table->is_damaged)
        held_format_add_damage(text);
    for (GTreeNode *node = g_tree_node_first(table->entries); node; node = g_tree_node_next(node))
        held_format_add(text, g_tree_node_value(node));

    int result = write_file(table, "table.new", O_TRUNC, text)
                     ?: sys(renameat(table->dir, "table.new", table->dir, "table"));
    if (result == 0)
        table->rewrite_at = 2 * text->len + SLACK;
    return result;
}

int held_table_forget_damage(HeldTable *table)
{
    HOLD(&table->file_lock);
    table->is_damaged = false;
    return rewrite(table);
}

static int record(HeldTable *table, HeldEntry entry)
{
    HOLD(&table->file_lock);
    g_autoptr(GString) text = g_string_new(NULL);
    int result = table->stamp.size >= table->rewrite_at ? rewrite(table) : 0;
    struct stat st;

    entry.time = g_get_real_time();
    held_format_add(text, &entry);
    if (result == 0 && table->rewrite_at + text->len > FILE_LIMIT)
        result = -ENOSPC;
    if (result < 0 || (result = write_file(table, "table", O_APPEND, text)) < 0) {
        table->rewrite_at = 0;
        return result;
    }
    if (fstatat(table->dir, "table", &st, 0) == 0)
        table->stamp = stamp_of(&st);

    HOLD(&table->lock);
    apply(table->entries, &entry);
    table->size = (unsigned)g_tree_nnodes(table->entries);
    return 0;
}

int held_table_put(HeldTable *table, const HeldEntry *entry)
{
    return record(table, held_entry_copy(entry));
}

int held_table_remove(HeldTable *table, const char *path)
{
    return record(table, (HeldEntry){.path = path, .state = HELD_GONE});
}
