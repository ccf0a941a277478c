/* The functions with which the workers for history begin. See common/work.h. */
#pragma once

#include "launcher/common/work.h"

/* The `data` of each. */
typedef struct {
    const char *option; /* " -w NAME", or "" where a suggested command needs none */
    GStrv names;        /* the arguments, as real paths and names of refs; NULL for none */

    /*
     * What one of the first three has returned: a word with the numbers of the runs that are meant,
     * and more that are only for the second worker.
     */
    GPtrArray *chosen;

    unsigned run; /* that has just ended, */
    gint64 start; /* and when it started */
} HistoryJob;

/* These only say what the command means, and return words that each end with a NUL. */
int undo_choose_work(const Work *work, GError **error);
int redo_choose_work(const Work *work, GError **error);
int diff_choose_work(const Work *work, GError **error);

/* For `undo` and `redo`. It asks for moves of refs; see policy/git/format/moves.h. */
int undo_work(const Work *work, GError **error);

int diff_work(const Work *work, GError **error);
int review_work(const Work *work, GError **error);
int history_work(const Work *work, GError **error);
int show_work(const Work *work, GError **error);

/* With a plan. Of the paths in the GPtrArray `data`, returns those that are as a run has left them.
 */
int made_by_runs_work(const Work *work, GError **error);

/*
 * Copies to `also_writes` the user's files that `rm` would lose unseen, and lists such commits.
 * `data` is a bool: whether to go on although a log is damaged.
 */
int salvage_work(const Work *work, GError **error);

/* The lines on stderr with which a run ends. */
int summary_work(const Work *work, GError **error);
