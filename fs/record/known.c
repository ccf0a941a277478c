#include "fs/record/known.h"

#include "fs/record/steps.h"

#define MOST_FILES 200000U

static guint hash_file(const void *key)
{
    return g_int64_hash(&((const Known *)key)->stamp.ino);
}

static gboolean same_file(const void *one, const void *other)
{
    const Known *a = one, *b = other;

    return a->stamp.ino == b->stamp.ino && a->dev == b->dev;
}

GHashTable *known_new(void)
{
    return g_hash_table_new_full(hash_file, same_file, g_free, NULL);
}

bool known_is_full(GHashTable *files)
{
    return g_hash_table_size(files) > MOST_FILES;
}

Known *known_find(GHashTable *files, dev_t dev, ino_t ino)
{
    return g_hash_table_lookup(files, &(Known){.dev = dev, .stamp.ino = ino});
}

Known *known_meet(GHashTable *files, const struct stat *st, ScopeKind kind)
{
    Known *file = known_find(files, st->st_dev, st->st_ino);
    Stamp stamp = stamp_of(st);

    if (!file) {
        file = g_memdup2(&(Known){st->st_dev, stamp, NOT_SAVED, 0, false, kind}, sizeof *file);
        g_hash_table_add(files, file);
    } else if (!file->unsettled &&
               (file->stamp.size != stamp.size || file->stamp.mtime != stamp.mtime)) {
        file->safe_from = NOT_SAVED;
    }
    file->stamp = stamp;
    file->kind = kind;
    return file;
}

Known *known_own(GHashTable *files, const struct stat *st, ScopeKind kind)
{
    Known *file = known_meet(files, st, kind);

    file->safe_from = st->st_nlink == 1 ? 0 : NOT_SAVED;
    file->recorded = g_get_monotonic_time();
    return file;
}

bool known_is_being_written(const Known *file)
{
    return file && file->unsettled && file->recorded > 0 &&
           g_get_monotonic_time() - file->recorded < STEP_WRITE_INTERVAL;
}

void known_forget(Known *file)
{
    file->safe_from = NOT_SAVED;
    file->recorded = 0;
}

static gboolean forget_and_drop_if_settled(void *file, void *value G_GNUC_UNUSED,
                                           void *data G_GNUC_UNUSED)
{
    known_forget(file);
    return !((const Known *)file)->unsettled;
}

void known_forget_all(GHashTable *files)
{
    g_hash_table_foreach_remove(files, forget_and_drop_if_settled, NULL);
}

void known_remove(GHashTable *files, const struct stat *st)
{
    g_hash_table_remove(files, &(Known){.dev = st->st_dev, .stamp.ino = st->st_ino});
}

void known_lose_name(GHashTable *files, const struct stat *st)
{
    if (S_ISDIR(st->st_mode) || st->st_nlink <= 1)
        known_remove(files, st);
}
