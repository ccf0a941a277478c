/* Setting a task up: its branch, its worktree, its workspace, and the files that it needs. */
#pragma once

#include "launcher/plan/plan.h"

/*
 * Makes them for the repository around request->directory, and returns the plan of a run there.
 * `from` is where a new branch starts, or NULL for HEAD. After a failure nothing is left.
 */
Plan *new_task_make(const char *name, const char *from, const PlanRequest *request,
                    char *const *command, GError **error);
