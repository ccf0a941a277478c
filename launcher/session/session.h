/* One run from start to end: what it needs on disk, its journal, and its processes. */
#pragma once

#include "launcher/session/serve.h"

typedef struct {
    int status; /* see JobExit */
    bool killed;
    char *refusals; /* after a failure, see recorder_describe_refusals(); the caller frees it */
} SessionResult;

/* Finds the workspace, makes it if need be unless `mode` is PLAN_EXPLAIN, and calls plan_new(). */
Plan *session_plan(const PlanRequest *request, PlanMode mode, char *const *command, GError **error);

/* As supervisor_run(), with the disk prepared and the run on record. It sets hooks.journal_fd. */
bool session_run(const Plan *plan, ServerHooks hooks, const int stdio[3], SessionResult *result,
                 GError **error);
