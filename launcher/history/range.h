/* Which steps a command means, and their net effect. */
#pragma once

#include "launcher/history/changeset.h"

typedef struct {
    guint64 moment;     /* to go back to */
    GArray *runs;       /* of unsigned: those that it takes back, oldest first */
    Changeset *set;     /* its gaps include steps that are no longer kept */
    bool only_standing; /* the steps that cancel out do not count */
    bool lacks_steps;
} Range;

/* The error's code when there is simply nothing to take back. */
#define RANGE_EMPTY ENOMSG

/* The last run that changed anything and has not been undone, and those that worked beside it. */
Range *range_last(const Timeline *timeline, GError **error);

/* All since the step or checkpoint of that id or label. */
Range *range_since(const Timeline *timeline, const char *step, GError **error);

/* What that undo was to take back. */
Range *range_again(const Timeline *timeline, const Reversal *undo);

/* The range of an undo again, with what live runs have added to a later `timeline`. */
Range *range_renew(const Range *old, const Timeline *timeline);

/* The last undo that has not been redone. What runs have changed since counts as someone else's. */
Range *range_redo(const Timeline *timeline, GError **error);

/* The standing steps of these runs alone. */
Range *range_of_runs(const Timeline *timeline, const unsigned *runs, guint count);

/* Whether the run changed files, and has nothing saved. */
bool range_lacks_run(const Timeline *timeline, unsigned number);

bool range_has_run(const Range *range, unsigned run);
void range_free(Range *range);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Range, range_free)

/* Of Rule: those that let the runs change what they did. */
GPtrArray *range_rules(const Range *range);
