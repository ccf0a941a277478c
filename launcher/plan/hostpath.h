/* From paths as people write them to real paths on the host. */
#pragma once

#include <glib.h>
#include <stdbool.h>

/* For a path that may be relative to the current directory: as written, and real. */
char *hostpath_absolute(const char *path);
char *hostpath_resolve_here(const char *path);

/* `value` made absolute: "~" is `home`, and a relative one starts at `base`. Touches no disk. */
char *hostpath_expand(const char *value, const char *home, const char *base);

/* The paths that the shell pattern matches from the directory `base`. Braces give choices. */
GStrv hostpath_glob(const char *base, const char *pattern);

/* The same place below the real `home`, if `path` is written below it or below $HOME; or NULL. */
char *hostpath_in_home(const char *path, const char *home);
