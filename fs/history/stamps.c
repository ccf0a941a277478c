#include "fs/history/stamps.h"

#include <fcntl.h>
#include <xxhash.h>

#include "fs/history/space.h"
#include "policy/base/file.h"
#include "policy/base/open.h"

#define MOST_KNOWN (1U << 20)
#define BATCH 512U

struct Stamps {
    int dir;
    GHashTable *known;
    GHashTable *read;  /* an hour, to how much of its file is in `known` */
    GHashTable *fresh; /* the hours that have been read in this moment */
    guint64 moment;
    gint64 hour; /* of the pending ones */
    guint64 pending[BATCH];
    size_t count;
};

Stamps *stamps_new(int dir)
{
    Stamps *stamps = g_new0(Stamps, 1);

    stamps->dir = dir;
    stamps->known = g_hash_table_new(NULL, NULL);
    stamps->read = g_hash_table_new(NULL, NULL);
    stamps->fresh = g_hash_table_new(NULL, NULL);
    return stamps;
}

static guint64 hash_of(const Stamp *stamp)
{
    const guint64 parts[] = {stamp->ino, stamp->size, (guint64)stamp->mtime};

    return XXH3_64bits(parts, sizeof parts);
}

/* 0 after seven days: the original from which a run made the file may have gone by then. */
static gint64 hour_of(const Stamp *stamp)
{
    gint64 seconds = stamp->mtime / NS_PER_SECOND, now = stamp_now() / NS_PER_SECOND;

    return ABS(now - seconds) < SPACE_KEEP_SECONDS ? seconds / SPACE_STAMPS_SECONDS : 0;
}

static Fd open_hour(const Stamps *stamps, gint64 hour, int flags, unsigned mode)
{
    char path[48];

    g_snprintf(path, sizeof path, SPACE_STAMPS "/%" G_GINT64_FORMAT, hour);
    return open_beneath(stamps->dir, path, flags, mode);
}

static void flush(Stamps *stamps)
{
    if (stamps->count == 0)
        return;
    mkdirat(stamps->dir, SPACE_STAMPS, 0700);

    g_auto(Fd) fd = open_hour(stamps, stamps->hour, O_WRONLY | O_APPEND | O_CREAT, 0600);
    file_send(fd, stamps->pending, stamps->count * sizeof *stamps->pending);
    stamps->count = 0;
}

void stamps_sync(Stamps *stamps, guint64 moment)
{
    if (moment == stamps->moment)
        return;
    stamps->moment = moment;
    flush(stamps);
    g_hash_table_remove_all(stamps->fresh);
}

static void know(Stamps *stamps, guint64 hash)
{
    if (g_hash_table_size(stamps->known) > MOST_KNOWN)
        g_hash_table_remove_all(stamps->known);
    g_hash_table_add(stamps->known, GSIZE_TO_POINTER(hash));
}

void stamps_add(Stamps *stamps, const Stamp *stamp)
{
    gint64 hour = hour_of(stamp);

    know(stamps, hash_of(stamp));
    if (hour == 0)
        return;
    if (hour != stamps->hour || stamps->count == BATCH)
        flush(stamps);
    stamps->hour = hour;
    stamps->pending[stamps->count++] = hash_of(stamp);
}

bool stamps_have(Stamps *stamps, const Stamp *stamp)
{
    void *key = GSIZE_TO_POINTER(hash_of(stamp)), *hour = GSIZE_TO_POINTER(hour_of(stamp));

    if (!hour || !g_hash_table_add(stamps->fresh, hour))
        return g_hash_table_contains(stamps->known, key);

    g_auto(Fd) fd = open_hour(stamps, hour_of(stamp), O_RDONLY, 0);
    size_t offset = GPOINTER_TO_SIZE(g_hash_table_lookup(stamps->read, hour));
    guint64 hashes[BATCH];
    ssize_t length;

    while (fd >= 0 && (length = pread(fd, hashes, sizeof hashes, (off_t)offset)) >= 8)
        for (ssize_t i = 0; i < length / 8; i++, offset += 8)
            know(stamps, hashes[i]);
    g_hash_table_insert(stamps->read, hour, GSIZE_TO_POINTER(offset));
    return g_hash_table_contains(stamps->known, key);
}

void stamps_free(Stamps *stamps)
{
    flush(stamps);
    g_hash_table_unref(stamps->known);
    g_hash_table_unref(stamps->read);
    g_hash_table_unref(stamps->fresh);
    g_free(stamps);
}
