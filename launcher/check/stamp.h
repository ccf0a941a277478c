/* Telling whether a file is the same as before: by its metadata, and failing that by its content.
 */
#pragma once

#include "policy/base/stamp.h"

/* The first half of a SHA-256 sum. */
typedef struct {
    guint8 bytes[16];
} Digest;

/* Whether the filesystem moves ctime at every change, by this machine's clock. */
bool stamp_reliable_on(int fd);

/* Whether, on such a filesystem, a change after `time` is sure to alter the stamp. */
bool stamp_settled_at(const Stamp *stamp, gint64 time);

/* Sleeps until the filesystem's clock has moved on from the stamp's ctime, if it has not yet. */
void stamp_await_tick(const Stamp *stamp);

/* Frees the checksum. */
Digest digest_finish(GChecksum *checksum);
bool digest_file(int fd, Digest *digest);
bool digest_equal(const Digest *a, const Digest *b);
