/* What `run`, `new` and `bwrap` share. */
#pragma once

#include "launcher/plan/plan.h"

/* Runs the plan on the standard streams. Returns as a subcommand does. */
int run_plan(const Plan *plan, GError **error);
