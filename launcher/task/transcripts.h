/* Keeping what agents have recorded of their sessions, when their workspace goes. */
#pragma once

#include "launcher/store/workspace.h"

/* Moves them out of the private home. *kept is the directory that they are in, or NULL for none. */
bool transcripts_keep(const Workspace *workspace, char **kept, GError **error);
