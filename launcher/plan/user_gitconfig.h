/*
 * Fits the user's git config to the sandbox.
 *
 * People choose a git identity with `includeIf "gitdir:~/work/"`, and at the link the git dir has
 * another path. So a user config with a condition that holds for the real path is shown with the
 * same include for the link right after it. Settings passed in the environment would not do: they
 * outrank the repository's own.
 *
 * An init.templateDir is followed by git's own. Git would warn that the user's is out of sight, or
 * give up when it may not copy a hook from there.
 */
#pragma once

#include "launcher/plan/plan.h"

/* Appends a MOUNT_TEXT for each such file. */
void user_gitconfig_want_mounts(const Plan *plan, GPtrArray *wanted);
