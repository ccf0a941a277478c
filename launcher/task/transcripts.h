/*
 * What outlives a workspace: agents' transcripts, the documents in the private home, and the user's
 * files that only the history has.
 */
#pragma once

#include "launcher/store/workspace.h"

/* *kept is the directory that they are in, or NULL for none. `force` goes past a history's damage.
 */
bool transcripts_keep(const Workspace *workspace, bool force, char **kept, GError **error);
