/* Filling a new task's worktree, from its branch and from the checkout that it starts from. */
#pragma once

#include "launcher/plan/plan.h"
#include "launcher/store/task.h"

/* The tracked files alone. It runs none of the repository's own filters. */
bool checkout_files(const char *top, GError **error);

/*
 * Those, with the installed trees, submodules and untracked files of `source`, which is NULL for a
 * bare repository. Nothing that either plan hides is brought.
 */
bool checkout_fill(const Plan *plan, const Plan *source, const Task *task, GError **error);
