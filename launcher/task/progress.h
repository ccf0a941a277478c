/* What a workspace has to show, as git and the store tell it. Git runs nothing of the workspace's.
 */
#pragma once

#include "launcher/store/git.h"
#include "launcher/store/task.h"

/*
 * The paths, from the checkout's `top`, that are changed or untracked and not ignored; or NULL. A
 * submodule's files are not looked at. `task` may be NULL.
 */
GPtrArray *progress_uncommitted(const HostGit *git, const char *top, const Task *task,
                                GError **error);

/* How many commits `git rev-list` finds with these arguments; or -1. */
int progress_count(const HostGit *git, const char *const *revisions, GError **error);

/* The bytes that the store holds for the workspace in `dir`. It is measured once after each use. */
guint64 progress_space(const char *dir);
