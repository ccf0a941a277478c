/* A workspace: its project, its link, and where the store keeps its files. */
#pragma once

#include "launcher/store/paths.h"

/* Its strings are interned too. */
typedef struct {
    StorePaths paths;
    const char *name;
    const char *project; /* real */
    const char *link;    /* its parent is real */
    const char *alias;   /* in links_dir: a symlink to the link, unless it is the link */
    const char
        *start;       /* the caller's directory relative to the project; "" at its top or outside */
    const char *dir;  /* in state_dir: all that is stored about it */
    const char *home; /* the private home */
    const char *held; /* see fs/core/held.h */
    const char *check_home; /* the home of `wsfs check` */
    const char *check_dir;  /* for its records */
    const char
        *socket_dir;    /* in runtime_dir, for `wsfs enter`; short enough for a socket address */
    const char *caches; /* what runs write to their `cache` directories */
    const char *local_caches; /* in runtime_dir: the same, where the store cannot have that */
    bool archived;
} Workspace;

/* A workspace that is not stored yet. `link` is NULL for the usual one. */
Workspace *workspace_new(const StorePaths *paths, const char *name, const char *project,
                         const char *link);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Workspace, g_free)

char *workspace_dir(const StorePaths *paths, const char *name);

/*
 * The real path that an argument names, also by way of the link. Its last name is not followed: it
 * may be the symlink that is meant.
 */
char *workspace_real_path(const Workspace *workspace, const char *given);
