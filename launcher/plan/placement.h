/* Deciding what is mounted where in the sandbox's root. */
#pragma once

#include "launcher/plan/plan.h"

/* Fills plan->mounts from the policy. */
bool placement_plan(Plan *plan, GError **error);
