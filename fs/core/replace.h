/* Putting a whole file in place in one step. */
#pragma once

#include <sys/stat.h>

#include "policy/base/fd.h"

/*
 * Makes `name` in `dir` a new file with this content, and the mode and mtime of `like`. `flags` are
 * those of renameat2(). The file stays open in *kept, unless that is NULL.
 */
int replace_file(int dir, const char *name, GBytes *content, const struct stat *like,
                 unsigned flags, Fd *kept);
