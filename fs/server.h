/* The FUSE server: a mirror of host paths in which the policy decides every operation. */
#pragma once

#include "fs/core/config.h"

/*
 * Serves until the end and returns 0 or a negative errno. No observer call is running or follows.
 * Threads remain, so the caller finishes with _exit(). Confine the process first: it is still
 * single-threaded then. Under Landlock it needs the trees, the private home and `view_fd`; it also
 * reopens its own descriptors through /proc/self/fd.
 */
int fs_serve(const FsConfig *config);
