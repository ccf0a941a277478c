/* What `resume` and `new` share. */
#pragma once

#include "launcher/common/options.h"

/*
 * Finishes the task's set-up, and then runs its command, followed by `more`. If that leaves no
 * command, it reports the workspace. Returns as a subcommand does.
 */
int resume_task(const PlanRequest *request, char *const *more, bool skips_setup, bool as_json,
                GError **error);
