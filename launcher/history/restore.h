/* Takes a changeset back. All of it goes through the gate, so it is on record and can be run again.
 */
#pragma once

#include "fs/direct.h"
#include "launcher/history/changeset.h"

typedef enum {
    OUTCOME_RESTORED,
    OUTCOME_REMOVED,
    OUTCOME_KEPT,   /* someone else has changed it; `force` would not have stopped at that */
    OUTCOME_FAILED, /* it was not saved, or cannot be put back */
    OUTCOME_KINDS,
} OutcomeKind;

typedef struct {
    OutcomeKind kind;
    bool is_ref;
    char *name; /* a real path, or a ref */
    char *why;  /* or NULL */
} Outcome;

typedef struct {
    Changeset *set;
    Direct *direct;
    char *const *paths; /* real; only what was or is at or below one. NULL for all, and the refs */
    bool dry_run, force;
    bool moves_any_ref; /* the guard `git-refs` was lifted */
    GArray *outcomes;   /* of Outcome; see outcomes_new() */
} Restore;

GArray *outcomes_new(void);
void outcomes_add(GArray *outcomes, OutcomeKind kind, bool is_ref, const char *name,
                  const char *why);

void restore_files(const Restore *restore);
