/* How the subcommands that read the history show a run. */
#pragma once

#include "launcher/cli/output.h"
#include "launcher/history/history.h"

/* A run's number, time, outcome and command: as a line, and as an object. */
void report_run(const HistoryRun *run);
json_object *report_run_json(const HistoryRun *run);
