/* Where a path leads on the host: the one symlink resolver. Missing names are taken as written. */
#pragma once

#include <glib.h>
#include <stdbool.h>
#include <sys/stat.h>

/* The real path of `path`, which starts at the real directory `base` unless it is absolute. */
char *path_resolve(const char *base, const char *path);

/* The same with the way there. Replacing anything in `links` or `left` changes where it leads. */
typedef struct {
    char *name;       /* with symlinks resolved in all but the last component */
    char *real;       /* with all resolved */
    GPtrArray *links; /* of char *: the real path of each symlink followed */
    GPtrArray *left;  /* of char *: each directory left by ".." */
    mode_t type;      /* the S_IFMT bits of `real`, or 0 */
    int error;        /* why `type` is 0 */
    char *unreadable; /* for EACCES: the directory, if it is the user's own; else NULL */
} PathTrace;

/* Whether a path may be examined. One that may not counts as missing. */
typedef bool (*PathFilter)(const char *path, const void *data);

/* Starts at `base` even if `path` has a leading slash. `filter` may be NULL. */
PathTrace *path_trace(const char *base, const char *path, PathFilter filter, const void *data);
void path_trace_free(PathTrace *trace);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(PathTrace, path_trace_free)

/* Whether one of the path's components is "..". */
bool path_climbs(const char *path);

/* The shortest relative path from the directory `from` to `to`. Touches no disk. */
char *path_relative(const char *from, const char *to);

/* The S_IFMT bits of DIR/NAME, which is not followed; 0 if there is none. */
mode_t path_type(const char *dir, const char *name);

/* Whether names in the real directory are found under other spellings too. */
bool path_ignores_case(const char *dir);

/* As path_below(), but another spelling of `dir` counts too where the filesystem takes it. */
const char *path_below_any_case(const char *path, const char *dir);
