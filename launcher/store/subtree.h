/* Measuring, walking and removing a directory that runs have written. No symlink is followed. */
#pragma once

#include <glib.h>
#include <stdbool.h>
#include <sys/types.h>

/* The disk space of what can be read at and below the real `path`, in bytes. */
guint64 subtree_size(const char *path);

/* Gets each path with its S_IFMT bits. For a directory, it returns whether to go into it. */
typedef bool (*SubtreeVisitor)(const char *path, mode_t type, void *data);

/* Visits `path` in the real directory `top`, if it is there, and all below it, depth first. */
bool subtree_walk(const char *top, const char *path, SubtreeVisitor visit, void *data,
                  GError **error);

/* Removes the real `path` and all below it, whatever the modes and the depth. It may be missing. */
bool subtree_remove(const char *path, GError **error);
