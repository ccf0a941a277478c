/* A workspace: its project, its link, and where the store keeps its files. */
#pragma once

#include "launcher/store/paths.h"

typedef struct {
    StorePaths paths;
    char *name;
    char *project;    /* real */
    char *link;       /* its parent is real */
    char *start;      /* the caller's directory relative to the project; "" at its top or outside */
    char *dir;        /* in state_dir: all that is stored about it */
    char *home;       /* the private home */
    char *check_home; /* the home of `wsfs check` */
    char *check_dir;  /* for its records */
    char *socket_dir; /* in runtime_dir, for `wsfs enter`; short enough for a socket address */
    bool archived;
} Workspace;

/* A workspace that is not stored yet. `link` is NULL for the usual one. */
Workspace *workspace_new(const StorePaths *paths, const char *name, const char *project,
                         const char *link);
void workspace_free(Workspace *workspace);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Workspace, workspace_free)

char *workspace_dir(const StorePaths *paths, const char *name);
