/* Removing a workspace, with the worktree and the branch if `wsfs new` made them. */
#pragma once

#include "launcher/store/paths.h"

/* Fails while a run is live and, without `force`, if work would be lost. The error names that work.
 */
bool removal_remove(const StorePaths *paths, const char *name, bool force, GError **error);
