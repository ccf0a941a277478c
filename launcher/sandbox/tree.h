/*
 * Mounting by descriptor, so that no path is looked up twice. A "tree" is a mount that is not yet
 * attached. Failures are -1 or false with errno set; callers know the step and the path.
 */
#pragma once

#include <sys/mount.h>
#ifndef FSOPEN_CLOEXEC /* before glibc 2.36 */
#include <linux/mount.h>
#endif

#include "policy/base/fd.h"
#include "policy/base/text.h"

#define TREE_PLAIN (MOUNT_ATTR_NOSUID | MOUNT_ATTR_NODEV)
#define TREE_READ_ONLY (TREE_PLAIN | MOUNT_ATTR_RDONLY)

/* A tree with a new filesystem. `options` holds keys and values (NULL for a flag), then NULL. */
Fd tree_new(const char *type, const char *const *options, unsigned attributes);
Fd tree_new_tmpfs(const char *mode);

/* A tree that binds `path` ("" for `dir` itself) and its submounts, all with `attributes` added. */
Fd tree_bind(int dir, const char *path, unsigned attributes);

/* Attaches a tree on `path` ("" for `dir` itself). A final symlink is covered, not followed. */
bool tree_attach(int tree, int dir, const char *path);

/* Makes one mount read-only, or writable, and not its submounts. */
bool tree_seal(int mount_fd);
bool tree_unseal(int mount_fd);

/* A tree with a new FUSE filesystem, and the connection that is to serve it. */
Fd tree_new_fuse(Fd *fuse_fd, GError **error);
Fd tree_open_fuse_device(GError **error);
