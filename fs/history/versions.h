/* Reads saved versions, for confined processes only. */
#pragma once

#include "fs/history/log.h"

/* A checksum is XXH3 of each piece of this size in turn, seeded with that of the one before. */
#define VERSION_PIECE ((guint64)128 * 1024)

typedef enum {
    VERSION_WHOLE,
    VERSION_UNSAVED, /* its place is not CONTENT_STORED */
    VERSION_PRUNED,
    VERSION_DAMAGED, /* missing or altered. A linked file also changes through its other names */
} VersionState;

/*
 * Verifies the version and, if it is whole, sets *fd. That has `size - content.skipped` bytes of
 * it, from `content.offset` on. `dir` is the `history` directory.
 */
VersionState version_open(int dir, const LogVersion *version, Fd *fd);

/* Of `size` bytes from `offset` on. Returns 0, or a negative errno. */
int version_checksum(int fd, guint64 offset, guint64 size, guint64 *checksum);
