/*
 * Which files have content that a run made, for this run and for later ones. The files in
 * `history/stamps` are named after the hour of a file's mtime, and have a hash of its inode, size
 * and mtime. What is missing there counts as an original, so they need no check. Not thread-safe.
 */
#pragma once

#include "policy/base/stamp.h"

typedef struct Stamps Stamps;

/* Borrows the `history` directory. */
Stamps *stamps_new(int dir);
void stamps_free(Stamps *stamps);

void stamps_add(Stamps *stamps, const Stamp *stamp);
bool stamps_have(Stamps *stamps, const Stamp *stamp);

/* Once in each moment, this run and the others tell each other what they have added. */
void stamps_sync(Stamps *stamps, guint64 moment);
