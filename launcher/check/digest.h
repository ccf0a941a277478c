/* Digests of content, for files whose stamp may miss a change. */
#pragma once

#include "policy/base/stamp.h"

/* The first half of a SHA-256 sum. */
typedef struct {
    guint8 bytes[16];
} Digest;

/* Frees the checksum. */
Digest digest_finish(GChecksum *checksum);
bool digest_file(int fd, Digest *digest);
bool digest_equal(const Digest *a, const Digest *b);
