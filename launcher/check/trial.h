/* `wsfs check --trial`: finding out whether sealing a command changes its result. */
#pragma once

#include "launcher/check/record.h"
#include "launcher/supervisor/requests.h"

/* Runs the command unsealed: on the host, or else in the sandbox of `asker`. Says on stderr how it
 * compares with `sealed`. */
bool trial_run(const Plan *plan, const Asker *asker, const PlanRequest *request,
               const CheckRecord *sealed, GError **error);

/* The lines of `output` with `link` turned into `project`, and times and temporary paths masked. */
GStrv trial_normalize(GString *output, const char *link, const char *project);
