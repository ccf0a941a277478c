/* From the options, the rule files and the machine to a plan. Nothing on disk is changed. */
#pragma once

#include "launcher/plan/plan.h"

/* It takes `workspace`, also if it fails. `command` is NULL or empty for the user's shell. */
Plan *plan_new(Workspace *workspace, const PlanRequest *request, PlanMode mode,
               char *const *command, GError **error);
