/* The `device` rules: each node, and what its driver's library reads in /sys. */
#pragma once

#include "launcher/plan/plan.h"

/* Appends their mounts to `wanted`. A missing node is skipped with a warning. */
bool devices_want_mounts(const Plan *plan, GPtrArray *wanted, GError **error);
