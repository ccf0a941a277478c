/* What a workspace has to show, as git and the store tell it. Git runs nothing of the workspace's.
 */
#pragma once

#include "launcher/store/task.h"

/*
 * The work in git's checkout that no commit has, as paths from the project; or NULL. Those are the
 * changed and untracked files, without submodules and what was copied or made by set-up.
 *
 * With `repositories`, the ignored files that no tool makes again count too, and the real paths of
 * ignored repositories are added to it.
 */
GPtrArray *progress_files(const HostGit *git, const Workspace *workspace, GPtrArray *repositories,
                          GError **error);

/* Whether a path from the project lies in what tools make again, such as node_modules or a venv. */
bool progress_is_made_by_tools(const Workspace *workspace, const char *path);

/* The bytes that the store holds for the workspace in `dir`. It is measured once after each use. */
guint64 progress_space(const char *dir);
