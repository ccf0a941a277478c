/*
 * The names that the kernel remembers as absent for long. It never says when it drops one, and has
 * no way to drop them all, so this bounded list is what lets us take them back when events are
 * lost.
 */
#pragma once

#include "fs/core/view_path.h"

GHashTable *negative_cache_new(void);

/* Returns how long the kernel may remember the name. */
double negative_cache_add(const ViewPath *at);

/* These two need Fs.lock. */
void negative_cache_forget(Fs *fs, const Node *dir, const char *name);
void negative_cache_expire_all(Fs *fs);
