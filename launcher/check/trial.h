/* `wsfs check --trial`: finding out whether sealing a command changes its result. */
#pragma once

#include "launcher/check/record.h"
#include "launcher/plan/plan.h"

/* Runs the command on the host, unconfined, and says on stderr how it compares with `sealed`. */
bool trial_run(const Plan *plan, const PlanRequest *request, const CheckRecord *sealed,
               GError **error);

/* The lines of `output` with `link` turned into `project`, and times and temporary paths masked. */
GStrv trial_normalize(GString *output, const char *link, const char *project);
