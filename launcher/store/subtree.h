/* Measuring and removing a directory that runs have written. No symlink or mount is entered. */
#pragma once

#include <glib.h>
#include <stdbool.h>

/* The disk space of what can be read at and below the real `path`, in bytes. */
guint64 subtree_size(const char *path);

/* Removes the real `path` and all below it, whatever the modes and the depth. It may be missing. */
bool subtree_remove(const char *path, GError **error);
