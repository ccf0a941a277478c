#include "fs/cache/negative.h"

#include <string.h>

#include "fs/core/lifetime.h"
#include "fs/core/notifier.h"

#define MOST_ENTRIES 65536

/* It holds no reference: expiring a name in a directory that is gone does no harm. */
typedef struct {
    const Node *dir;
    const char *name;
} NegativeEntry;

static guint hash_entry(gconstpointer key)
{
    const NegativeEntry *entry = key;

    return g_str_hash(entry->name) ^ g_direct_hash(entry->dir);
}

static gboolean same_entry(gconstpointer one, gconstpointer other)
{
    const NegativeEntry *a = one, *b = other;

    return a->dir == b->dir && strcmp(a->name, b->name) == 0;
}

GHashTable *negative_cache_new(void)
{
    return g_hash_table_new_full(hash_entry, same_entry, g_free, NULL);
}

double negative_cache_add(const ViewPath *at)
{
    Fs *fs = at->fs;

    HOLD(&fs->lock);
    /* A rename above it can bring a hidden name into view. */
    double lifetime = at->sight.access == POLICY_HIDDEN ? LIFETIME_SHORT : lifetime_in(at->dir);
    /* Wider rules are to show a name at once, however briefly it is remembered. */
    if (lifetime != LIFETIME_LONG && at->sight.access != POLICY_HIDDEN &&
        at->backing != BACKING_HOME)
        return lifetime;
    if (g_hash_table_size(fs->negative_cache) >= MOST_ENTRIES)
        negative_cache_expire_all(fs);

    size_t size = strlen(at->name) + 1;
    NegativeEntry *entry = g_malloc(sizeof *entry + size);
    *entry = (NegativeEntry){.dir = at->dir, .name = memcpy(entry + 1, at->name, size)};
    g_hash_table_add(fs->negative_cache, entry);
    return lifetime;
}

void negative_cache_forget(Fs *fs, const Node *dir, const char *name)
{
    g_hash_table_remove(fs->negative_cache, &(NegativeEntry){.dir = dir, .name = name});
}

void negative_cache_expire_all(Fs *fs)
{
    GHashTableIter each;
    gpointer key;

    g_hash_table_iter_init(&each, fs->negative_cache);
    while (g_hash_table_iter_next(&each, &key, NULL)) {
        const NegativeEntry *entry = key;

        if (!node_find(fs, entry->dir, entry->name))
            notifier_expire_name(fs, node_id(fs, entry->dir), entry->name);
        g_hash_table_iter_remove(&each);
    }
}
