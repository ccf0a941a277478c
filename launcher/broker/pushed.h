/* What a workspace has pushed, in any of its runs: the file `branches` in its store. */
#pragma once

#include "launcher/store/workspace.h"

/* About one branch at one URL. The strings are interned, and empty for none. */
typedef struct {
    bool made;          /* the workspace made the branch, and has not deleted it */
    const char *tip;    /* the commit that it pushed last */
    const char *theirs; /* the last commit below that which someone else put on the branch */
} Pushed;

Pushed pushed_find(const Workspace *workspace, const char *url, const char *ref);
bool pushed_note(const Workspace *workspace, const char *url, const char *ref, Pushed pushed,
                 GError **error);
