#pragma once

/* The size of an object id. The same bytes give other paths under the other size. */
typedef enum {
    GIT_HASH_UNKNOWN = 0,
    GIT_HASH_SHA1 = 20,
    GIT_HASH_SHA256 = 32,
} GitHash;
