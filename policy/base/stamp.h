/* Telling from its metadata whether a file is the same as before. */
#pragma once

#include <glib.h>
#include <stdbool.h>
#include <sys/stat.h>

#define NS_PER_SECOND G_GINT64_CONSTANT(1000000000)

/*
 * Without the device number, which changes from boot to boot. Times are in nanoseconds. The records
 * of checks store this as it is.
 */
typedef struct {
    guint64 ino;
    guint64 size;
    gint64 mtime;
    gint64 ctime;
    guint32 mode;
    guint32 uid;
    guint32 gid;
    guint32 links;
} Stamp;

Stamp stamp_of(const struct stat *st);

/* Asks a network filesystem's server rather than its cache. `flags` are those of statx(). */
bool stamp_read(int dir_fd, const char *name, int flags, Stamp *stamp);

bool stamp_equal(const Stamp *a, const Stamp *b);

/* Equal but for what adding or removing a name in a directory alters. */
bool stamp_same_directory(const Stamp *a, const Stamp *b);

/* A stamp in eight bytes, for where many are kept. It is odd, so an even number matches no file. */
typedef guint64 StampHash;
StampHash stamp_hash(const struct stat *st);

/* The time, as stamps have it. */
gint64 stamp_now(void);

/*
 * For how long another change to the file could leave the same times, or 0. `coarse` is for a
 * filesystem whose clock is not this machine's.
 */
gint64 stamp_unsettled_for(const Stamp *stamp, bool coarse);
