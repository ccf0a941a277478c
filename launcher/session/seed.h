/* The workspace's own copy of an agent's settings; see plan/agents.h. */
#pragma once

#include "launcher/plan/plan.h"

/* Puts the copy for the plan's profile in the private home, where one is due. */
bool seed_home(const Plan *plan, GError **error);
