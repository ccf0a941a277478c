/* Setting a task up: its branch, its worktree, its workspace, and the files that it needs. */
#pragma once

#include "launcher/supervisor/requests.h"

/*
 * Makes them for the repository around request->directory, all but `setup`. `from` is where a new
 * branch starts, or NULL. After a failure nothing is left.
 */
Workspace *new_task_make(const char *branch, const char *from, const PlanRequest *request,
                         char *const *command, RequestHandler handler, GError **error);
