/* The built-in read-only grants that make the user's own tools work inside. */
#pragma once

#include "launcher/plan/plan.h"

/* Appends them to plan->rules. */
void tools_grant(Plan *plan);
