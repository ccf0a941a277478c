/* Putting a whole file in place in one step. */
#pragma once

#include "fs/core/change.h"

/* Makes `name` in `dir` the file, symlink or FIFO that a CHANGE_REPLACE describes. */
int replace_file(int dir, const char *name, const Change *fresh);

/* A CHANGE_REPLACE for a file with this content, and the type, mode and mtime of `like`. */
Change replace_like(const struct stat *like, GBytes *content);

/* A new file on the filesystem of `dir` that nobody else can open. */
Fd replace_open_unnamed(int dir);
