/* What `list`, `log` and `review` print alike. */
#pragma once

#include "launcher/cli/output.h"
#include "launcher/history/history.h"

/* Prints one line on stdout, escaped. */
void report_line(const char *format, ...) G_GNUC_PRINTF(1, 2);

/* Seconds since 1970 as local time, to the minute. */
char *report_time(gint64 time);

/* A run's number, time, outcome and command: as a line, and as an object. */
void report_run(const HistoryRun *run);
json_object *report_run_json(const HistoryRun *run);

/* An array of the strings, escaped. */
json_object *report_strings(const GPtrArray *strings);
