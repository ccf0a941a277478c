/* Keeping the kernel's copy of a file's content true at each open and each lock. */
#pragma once

#include "fs/core/handle.h"

/* The most content that can go to the kernel with the open, which saves two requests. */
#define PAGES_FILL_LIMIT ((off_t)64 * 1024)

/*
 * For a new handle on the file `st`: whether the kernel may keep its pages. `alone` is what
 * handle_new() left of it; only then can pages be touched here, with no read under way.
 */
bool pages_check_at_open(Fs *fs, const Handle *handle, const struct stat *st, bool alone);

/* Whether the host has made an open file longer than the kernel knows. */
bool pages_are_behind(Fs *fs, const Node *node, const struct stat *st);

/*
 * Whether the host has just made the file shorter. The kernel discards a new size that crosses an
 * invalidation, and would then fill up to the old size with NULs.
 */
bool pages_may_be_padded(Fs *fs, Node *node, const struct stat *st);

/* A direct write leaves old pages in place, or lets a reader bring them back meanwhile. */
void pages_drop_written(Fs *fs, const Handle *handle, off_t offset, off_t length);

/* Whoever held the lock before may have written, and the new holder must read that. */
void pages_check_at_lock(Fs *fs, const Handle *handle);
