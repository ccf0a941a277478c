/* What a new task runs in its sandbox before its command. The output goes to stderr. */
#pragma once

#include "launcher/store/task.h"
#include "launcher/supervisor/session.h"

/* Applies the repository's own filters and runs its post-checkout hook. If they fail, it warns. */
bool setup_finish_checkout(const PlanRequest *request, const Plan *plan, RequestHandler handler,
                           GError **error);

/* Runs the `setup` rules unless it `skips` them. It records what they made, and that it is done. */
bool setup_run(const PlanRequest *request, Task *task, bool skips, RequestHandler handler,
               GError **error);
