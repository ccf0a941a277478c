/* The processes of one run: the supervisor, the server, the proxy and init. */
#pragma once

#include "launcher/server/serve.h"
#include "launcher/supervisor/job.h"
#include "launcher/supervisor/requests.h"

/*
 * Runs the plan's command with `stdio` as its descriptors 0 to 2, and returns when nothing of the
 * sandbox is left. False means that set-up failed or the server died. Call it single-threaded.
 */
bool supervisor_run(const Plan *plan, const ServerHooks *hooks, Requests *requests,
                    const int stdio[3], JobExit *exit, GError **error);
