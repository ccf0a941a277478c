/* The sandbox's environment: an allow-list of the caller's, the `env` rules, and wsfs's own. */
#pragma once

#include "launcher/plan/plan.h"

/* Needs the rest of the plan. `path` is a PATH that is in order already, or NULL. */
GStrv environment_new(const Plan *plan, const char *path);
