/* Mounting on the host, which only the setuid fusermount3 may do for an ordinary user. */
#pragma once

#include <glib.h>
#include <stdbool.h>

/* The path of fusermount3, or NULL. */
const char *fusermount_program(void);

/* Mounts an unserved view on the real path `dir`. Returns its /dev/fuse descriptor, or -1. */
int fusermount_attach(const char *dir, GError **error);

/* A `lazy` unmount succeeds while the mount is in use. */
bool fusermount_detach(const char *dir, bool lazy, GError **error);

/* Whether a view is mounted on the real path `dir`. Never touches the mount, which may be dead. */
bool fusermount_is_view(const char *dir);
