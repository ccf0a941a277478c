/* The built-in read-only grants that make the user's own tools work inside. */
#pragma once

#include "launcher/plan/plan.h"

/* Appends them to plan->rules. */
void tools_grant(Plan *plan);

/* Grants one more path, unless it is missing, too wide, or a run's choice. */
void tools_grant_path(Plan *plan, const char *path, const char *reason);

/* The real path of `path`; NULL if that is granted already, missing, too wide, or a run's choice.
 */
char *tools_resolve(const Plan *plan, const char *path);
