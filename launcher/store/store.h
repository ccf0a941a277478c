/* Finding the workspace that a command means, and making it on first use. */
#pragma once

#include "launcher/store/workspace.h"

typedef enum {
    STORE_USE,     /* to run in: made on first use, its link and homes too; archived is an error */
    STORE_PREVIEW, /* the same answer, but nothing is written */
    STORE_HISTORY, /* to read about: it must exist, and may be archived */
} StoreIntent;

/*
 * The workspace `name`; else the one whose link `directory` (NULL: $PWD) lies in; else that of the
 * checkout or plain directory there. One that would expose the whole home or / is an error.
 *
 * The project is a checkout only if git_layout_find() gives it as the top. A repository further up,
 * such as one for the dotfiles in the home, is no part of the workspace.
 */
Workspace *store_resolve(const char *name, const char *directory, StoreIntent intent,
                         GError **error);
