/* Copying files that runs may have written: by clones where that can be, and never by links. */
#pragma once

#include <glib.h>
#include <stdbool.h>

typedef struct {
    const char *from, *to; /* real directories */
    /* Whether a path below `from` is to be left out, with all that is in it. */
    bool (*skips)(const char *path, bool is_dir, const void *data);
    const void *data;
} Copy;

/*
 * Copies `paths` and all below them. No symlink is followed, and what `to` has already stays.
 * Returns the files and symlinks that it made, as char *; or NULL.
 */
GPtrArray *copy_paths(const Copy *copy, const GPtrArray *paths, GError **error);
