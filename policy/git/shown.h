/*
 * How git's files appear inside. A few are shown with other content than the host has, so that
 * relative paths work at the link path too.
 */
#pragma once

#include "policy/git/role.h"

/* Turns core.worktree into a comment in the view, and is taken out of what comes back. */
#define GIT_HIDDEN_MARK "#wsfs: "

/* Stored before the path of a worktree that the host does not have. Nothing can exist there. */
#define GIT_SANDBOX_ONLY "/dev/null/wsfs"

/* Git's half of policy_see(), policy_added_names() and policy_shown_content(). By name alone. */
void git_shown_see(const GitSite *site, const char *path, bool is_dir, PolicySight *sight);
GStrv git_shown_names(const GitSite *site, const char *dir);
GBytes *git_shown_content(const GitSite *site, const char *path, GBytes *stored);

/* The real path that was meant, if git wrote `written` while it saw `dir` at the link path. */
char *git_meant_at_link(const GitSite *site, const char *dir, const char *written);
