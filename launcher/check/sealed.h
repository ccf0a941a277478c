/* Running a check in the sandbox, and deciding whether its result may ever be replayed. */
#pragma once

#include "launcher/check/record.h"
#include "launcher/supervisor/requests.h"

/*
 * The output is passed on as it comes. `asker` is NULL on the host. `earlier` is for tracker_new().
 * *killed says that a signal ended the command.
 */
CheckRecord *sealed_run(const Plan *plan, const Asker *asker, GVariant *earlier, bool *killed,
                        GError **error);
