/* One run from start to end: what it needs on disk, its journal, and its processes. */
#pragma once

#include "launcher/supervisor/supervisor.h"

/* Finds the workspace, makes it if need be unless `mode` is PLAN_EXPLAIN, and calls plan_new(). */
Plan *session_plan(const PlanRequest *request, PlanMode mode, char *const *command, GError **error);

/* As supervisor_run(), with the disk prepared and the run on record. It sets hooks.journal_fd. A
 * sealed run needs no `handler`. */
bool session_run(const Plan *plan, ServerHooks hooks, RequestHandler handler, const int stdio[3],
                 JobExit *result, GError **error);

/* A sealed run that a sandbox has asked for. In the history it is part of that sandbox's run. */
bool session_run_within(const Asker *asker, const Plan *plan, ServerHooks hooks, const int stdio[3],
                        JobExit *result, GError **error);
