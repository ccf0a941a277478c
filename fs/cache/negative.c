#include "fs/cache/negative.h"

#include <string.h>

#include "fs/core/lifetime.h"
#include "fs/core/notifier.h"

#define MOST_ABSENCES 65536

/* It holds no reference: expiring a name in a directory that is gone does no harm. */
typedef struct {
    const Node *dir;
    const char *name;
} Absence;

struct Absences {
    GHashTable *set;
};

static guint hash_absence(gconstpointer key)
{
    const Absence *absence = key;

    return g_str_hash(absence->name) ^ g_direct_hash(absence->dir);
}

static gboolean same_absence(gconstpointer one, gconstpointer other)
{
    const Absence *a = one, *b = other;

    return a->dir == b->dir && strcmp(a->name, b->name) == 0;
}

Absences *absences_new(void)
{
    Absences *absences = g_new(Absences, 1);

    absences->set = g_hash_table_new_full(hash_absence, same_absence, g_free, NULL);
    return absences;
}

double absence_note(const Place *place)
{
    Fs *fs = place->fs;

    /* A rename above it can bring a hidden name into view. */
    if (place->sight.access == POLICY_HIDDEN)
        return LIFETIME_SHORT;
    if (place->dir_fd < 0)
        return 0; /* it is the directory that is missing */
    if (place->astray || place->sight.cache != POLICY_CACHE_WATCHED || fs->config.exact)
        return 0;

    HOLD(&fs->lock);
    if (lifetime_in(place->dir) != LIFETIME_LONG)
        return LIFETIME_SHORT;
    if (g_hash_table_size(fs->absences->set) >= MOST_ABSENCES)
        absence_expire_all(fs);

    size_t size = strlen(place->name) + 1;
    Absence *absence = g_malloc(sizeof *absence + size);
    *absence = (Absence){.dir = place->dir, .name = memcpy(absence + 1, place->name, size)};
    g_hash_table_add(fs->absences->set, absence);
    return LIFETIME_LONG;
}

void absence_forget(Fs *fs, const Node *dir, const char *name)
{
    g_hash_table_remove(fs->absences->set, &(Absence){.dir = dir, .name = name});
}

void absence_expire_all(Fs *fs)
{
    GHashTableIter each;
    gpointer key;

    g_hash_table_iter_init(&each, fs->absences->set);
    while (g_hash_table_iter_next(&each, &key, NULL)) {
        const Absence *absence = key;

        if (!node_find(fs, absence->dir, absence->name))
            courier_expire_name(fs, node_id(fs, absence->dir), absence->name);
        g_hash_table_iter_remove(&each);
    }
}
