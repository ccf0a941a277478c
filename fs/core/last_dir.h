/*
 * Each thread keeps the last directories that it opened, for a millisecond: a burst of requests in
 * one directory then walks its path once. If the host moves the directory in that time, a request
 * still acts in it, as one that had begun just before would. Only watched directories qualify, and
 * opening an existing file always walks the whole path.
 */
#pragma once

#include <glib.h>

#include "policy/base/fd.h"

#define LAST_DIR_MICROSECONDS 1000

typedef struct {
    int watch; /* which no other directory ever has; 0 for one that does not qualify */
    gint64 opened;
} LastDirKey;

/* The descriptor, which the caller then owns, with `key->opened` set; or -1. */
int last_dir_take(LastDirKey *key);

/* Takes over *fd, to keep or to close. */
void last_dir_put(const LastDirKey *key, Fd *fd);

/* Before a thread sleeps. */
void last_dir_drop(void);
