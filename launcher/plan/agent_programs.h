/* `programs` rules: grants for the servers and hooks that an agent's settings on the host start. */
#pragma once

#include "launcher/plan/plan.h"

/* Appends the grants to the built-in rules. `written` are those that people wrote. */
void agent_programs_grant(Plan *plan, const GPtrArray *written);
