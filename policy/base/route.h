/* Where on the host a rule's path leads, and through which symlinks. */
#pragma once

#include <glib.h>
#include <stdbool.h>
#include <sys/stat.h>

typedef enum {
    ROUTE_ROOT,      /* /x */
    ROUTE_HOME,      /* ~ and ~/x */
    ROUTE_CWD,       /* .. and ../x */
    ROUTE_WORKSPACE, /* everything else */
} RouteAnchor;

RouteAnchor route_anchor(const char *value);

/* Whether one of the path's components is "..". */
bool route_climbs(const char *path);

typedef struct {
    char *name;       /* with symlinks resolved in all but the last component */
    char *real;       /* with all resolved; what is missing is taken as written */
    GPtrArray *links; /* of char *: the real path of each symlink followed */
    mode_t type;      /* the S_IFMT bits of `real`, or 0 */
    int error;        /* why `type` is 0 */
    char *closed;     /* for EACCES: the directory, if it is the user's own; else NULL */
} Route;

/* Whether a path may be examined. One that may not counts as missing. */
typedef bool (*RouteFilter)(const char *path, const void *data);

/* Follows `path` from the real directory `base`, a leading slash or not. `filter` may be NULL. */
Route *route_find(const char *base, const char *path, RouteFilter filter, const void *data);
void route_free(Route *route);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Route, route_free)
