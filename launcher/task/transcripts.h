/* Keeping agents' transcripts, and the documents in the private home, when their workspace goes. */
#pragma once

#include "launcher/store/workspace.h"

/* Moves them out of the private home. *kept is the directory that they are in, or NULL for none. */
bool transcripts_keep(const Workspace *workspace, char **kept, GError **error);
