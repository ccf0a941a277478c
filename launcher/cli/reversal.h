/* What the commands of history share: all that reads it runs in workers. */
#pragma once

#include "launcher/worker/history/jobs.h"

/* For the runs of an earlier wsfs, whose grants are not on record. */
#define REVERSAL_VERBS                                                                             \
    (VERB_BIT(RULE_RW) | VERB_BIT(RULE_HOLD) | VERB_BIT(RULE_NO_GUARD) | VERB_BIT(RULE_WORKTREES))

/* " -w NAME", unless the commands will find the workspace from where the user is. */
char *reversal_workspace_option(const Workspace *workspace);

/* Runs one worker. Like the two below, it returns as a subcommand does. */
int reversal_report(WorkFunction function, WorkRights rights, const Options *options,
                    GError **error);

/* One worker says which runs are meant, and a second works with the grants that those had. */
int reversal_diff(const Options *options, GError **error);
int reversal_undo(WorkFunction choose, bool dry_run, const Options *options, GError **error);
