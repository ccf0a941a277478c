/*
 * Mount points in the sandbox's root. They are made only on its own mounts: its tmpfs and the
 * private home. Other runs write to that home, so no symlink is followed, and whatever stands in
 * the way is put aside. Failures are -1 or false with errno set.
 */
#pragma once

#include "policy/base/fd.h"
#include "policy/base/text.h"

typedef struct {
    int root;
    GArray *own; /* of guint64: the ids of the mounts where names may be made */
} MountPoints;

/* Adds a mount to those where names may be made. */
bool mountpoint_adopt(MountPoints *points, int mount_fd);

/* O_PATH on the absolute `path`, made as a directory or an empty file if need be. */
Fd mountpoint_open(const MountPoints *points, const char *path, bool is_dir);

/*
 * Gives the directories that were made above `path` the modes that the host's have. Programs such
 * as gpg trust a socket only in a private directory.
 */
bool mountpoint_copy_modes(const MountPoints *points, const char *path);

/* Makes `path` a symlink that reads `content`. On another mount, what is there already stays. */
bool mountpoint_symlink(const MountPoints *points, const char *path, const char *content);
