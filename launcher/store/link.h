/* A workspace's link on the host: a symlink to its project that never replaces anything. */
#pragma once

#include "launcher/store/workspace.h"

typedef enum {
    LINK_INTACT,
    LINK_MISSING,
    LINK_FOREIGN, /* something else is there, such as a symlink that the user repointed */
} LinkState;

LinkState link_state(const Workspace *workspace);

bool link_has_alias(const Workspace *workspace);

/* Makes the link and its alias unless they are there. A foreign one is an error. */
bool link_make(const Workspace *workspace, GError **error);
bool link_remove(const char *link, GError **error);

/* The form in which a link is known: a clean absolute `path` with only its parent resolved. */
char *link_locate(const char *path);

/* Fails with the reason when the link is where a sandbox could not have it. */
bool link_check_place(const Workspace *workspace, GError **error);

/* Warns of each venv near the top of the project whose scripts name the link, which has gone. */
void link_warn_of_venvs(const Workspace *workspace);
