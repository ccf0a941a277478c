/* What the commands of history share in what they say. */
#pragma once

#include "launcher/common/output.h"
#include "launcher/worker/history/jobs.h"
#include "launcher/worker/history/timeline.h"

/* Of Choice: those that the first worker has returned. */
GPtrArray *report_read_choices(const Work *work, const Timeline *timeline);

/* Whether any of them has a part of the run. */
bool report_has_run(const GPtrArray *choices, const Run *run);

/* Fails for the argument with that index, and says what may have been meant. */
bool report_unknown_name(const Work *work, const Timeline *timeline, guint index, const char *cause,
                         GError **error);

/* Each argument has to exist, or to be on record. */
bool report_check_names(const Work *work, const Timeline *timeline, GError **error);

/* Appends the string, which it takes over, unless it is there already or NULL. */
void report_add_once(GPtrArray *strings, char *string);

/* Adds a gap if the choice reaches back to runs that are no longer kept. */
void report_pruned(const Timeline *timeline, const Choice *choice, GPtrArray *gaps);

/* Appends to `pushes`, which is of const HistoryBrokered *, those since that time in seconds. */
void report_find_pushes(const Run *run, gint64 since, GPtrArray *pushes);
char *report_push_text(const HistoryBrokered *push);
json_object *report_pushes_json(const GPtrArray *pushes);

/*
 * The options, each after a space, for the rights that runs of an older wsfs say they had. Only
 * the user can give those. "" if none are missing.
 */
char *report_missing_rules(const Work *work, const Timeline *timeline, const GPtrArray *choices);

/* The word as it would be typed in a shell, after a space. */
void report_append_word(GString *command, const char *word);

/* The step's command, on one line and cut short. */
char *report_step_command(const LogStep *step);
