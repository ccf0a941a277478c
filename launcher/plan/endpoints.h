/* The servers that the user's own settings name. A run reaches them with no rule. */
#pragma once

#include "launcher/plan/plan.h"

/* Adds them to the plan's forwarded ports. Needs plan->environment. */
void endpoints_plan(Plan *plan);
