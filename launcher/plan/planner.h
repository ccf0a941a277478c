/* From the options, the rule files and the machine to a plan. Nothing on disk is changed. */
#pragma once

#include "launcher/plan/plan.h"

/* It takes `workspace`, also if it fails. `command` is NULL or empty for the user's shell. */
Plan *plan_new(Workspace *workspace, const PlanRequest *request, PlanMode mode,
               char *const *command, GError **error);

/*
 * The sealed plan for the checks that `run` asks for, made from its rules alone. They have a home
 * and records of their own. narrow_set_call() then puts in what a request supplies.
 */
Plan *plan_new_within(const Plan *run, GError **error);
