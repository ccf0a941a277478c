/* A new task's submodules, made from those of another checkout with no network. */
#pragma once

#include "launcher/plan/plan.h"

/* Checks out those that `source` has checked out, at any depth. */
bool submodules_bring(const Plan *source, const Plan *plan, GError **error);
