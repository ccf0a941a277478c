/* flock and POSIX locks, taken on the backing file so that they exclude the host too. */
#pragma once

#include "fs/core/handle.h"

Locks *locks_new(void);

/* Whether anyone inside may hold a POSIX lock on the file. */
bool locks_exist(Fs *fs, const Node *node);

/* The process `owner` closed a descriptor on the file, which ends its POSIX locks. */
void locks_flush(Fs *fs, const Node *node, uint64_t owner);

/* Ends the POSIX and OFD locks that were taken through the handle. */
void locks_release(Fs *fs, const Handle *handle);
