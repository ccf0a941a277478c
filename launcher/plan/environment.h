/* The sandbox's environment: an allow-list of the caller's, the `env` rules, and wsfs's own. */
#pragma once

#include "launcher/plan/plan.h"

/* Needs the rest of the plan. */
GStrv environment_new(const Plan *plan);
