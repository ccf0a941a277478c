/* What an undo has done or would do, and its report. */
#pragma once

#include "launcher/worker/history/report.h"

typedef enum {
    OUTCOME_RESTORED,
    OUTCOME_MERGED, /* restored, with what others have done to it */
    OUTCOME_REMOVED,
    OUTCOME_KEPT,   /* someone else has changed it; --force would not have stopped at that */
    OUTCOME_FAILED, /* it was not saved, or cannot be put back */
    OUTCOME_KINDS,
} OutcomeKind;

typedef struct {
    OutcomeKind kind;
    bool is_ref;
    char *name;          /* a real path, or a ref */
    const char *reason;  /* interned; NULL unless it is kept or has failed */
    GPtrArray *versions; /* of char *: commands that hand over what is not in the tree; or NULL */
} Outcome;

typedef struct {
    const Work *work;
    const Timeline *timeline;
    const GPtrArray *choices;
    bool dry_run, is_redo;
    GArray *outcomes;     /* of Outcome */
    GHashTable *runs;     /* the numbers of those that it takes back */
    GPtrArray *not_saved; /* of char *: paths that a rule keeps it from */
    GPtrArray *gaps;      /* of char * */
} Outcomes;

Outcomes outcomes_new(const Work *work, const Timeline *timeline, const GPtrArray *choices);
void outcomes_clear(Outcomes *outcomes);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Outcomes, outcomes_clear)

/* The result lasts until the next call. */
Outcome *outcomes_add(Outcomes *outcomes, OutcomeKind kind, const char *name, const char *reason);

/* Returns the exit status. */
int outcomes_print(const Outcomes *outcomes);
