#pragma once

#include <glib.h>

/* The size of an object id. The same bytes give other paths under the other size. */
typedef enum {
    GIT_HASH_UNKNOWN = 0,
    GIT_HASH_SHA1 = 20,
    GIT_HASH_SHA256 = 32,
} GitHash;

static inline GChecksum *git_checksum_new(GitHash hash)
{
    return g_checksum_new(hash == GIT_HASH_SHA256 ? G_CHECKSUM_SHA256 : G_CHECKSUM_SHA1);
}
