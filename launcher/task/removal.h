/* Removing a workspace, with the worktree and the branch if `wsfs new` made them. */
#pragma once

#include "launcher/store/paths.h"

/*
 * Fails while a run is live and, without `force`, if work would be lost. The error names that work.
 * *transcripts is where those of its agents are kept, if it has any.
 */
bool removal_remove(const StorePaths *paths, const char *name, bool force, char **transcripts,
                    GError **error);

/* The names, as char *, of the repository's tasks that have commits, all of which are merged. */
GPtrArray *removal_find_merged(const StorePaths *paths, const char *directory, GError **error);
