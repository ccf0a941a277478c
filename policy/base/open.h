/*
 * The one way from a path to a descriptor where a run may have left symlinks. A function that fails
 * returns the negative errno and leaves errno set, so callers of either convention can use it.
 */
#pragma once

#include "policy/base/fd.h"

/* Opens `path`, of any length, below `base`; "" is the base. It follows no symlink. */
Fd open_beneath(int base, const char *path, int flags, unsigned mode);

/* The same for an absolute path. */
Fd open_real(const char *path, int flags);

/* O_PATH on the directory `path` below `base`, made with its parents if need be. */
Fd open_made_dir(int base, const char *path, unsigned mode);

/* Whether something is mounted on the name. It does not touch what is. */
bool open_is_mount(int dir, const char *name);

/* The name under which the kernel reaches exactly the file that `fd` is open on. */
typedef struct {
    char text[32];
} FdPath;
FdPath fd_path(int fd);

/* Opens that same file again, with a description of its own. */
Fd fd_reopen(int fd, int flags);
