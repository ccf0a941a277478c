/* What a plan means for one path. */
#pragma once

#include "launcher/plan/plan.h"

typedef enum {
    /* Nothing of the host's is there. */
    VERDICT_HIDDEN,
    VERDICT_ANCESTOR,
    VERDICT_PRIVATE,
    VERDICT_FRESH,
    /* The host's, but no file of it can be changed. */
    VERDICT_RO,
    VERDICT_SOCKET,
    VERDICT_DEVICE,
    /* A change works inside. */
    VERDICT_HELD,
    VERDICT_VALIDATED,
    VERDICT_RW,
    VERDICT_NATIVE,
} PathVerdict;

typedef struct {
    PathVerdict verdict;
    const Rule *rule;   /* NULL where a mount decides and no rule is asked */
    const char *reason; /* or NULL */
} Explanation;

/* For a real path. The strings live as long as the plan. */
Explanation explanation_for(const Plan *plan, const char *path);

/*
 * The same for an absolute path that a sandbox asks about. Neither the answer nor the *path that it
 * is for depends on a file that the sandbox cannot see.
 */
Explanation explanation_for_sandbox(const Plan *plan, const char *written, char **path);

/* Where the absolute `path` leads for a sandbox; NULL if that is to nothing that it can see. */
char *explanation_resolve(const Plan *plan, const char *path);

/* Adds a warning for each `hide` or `ro` rule that covers files which git tracks. */
void explanation_warn_of_tracked(const Plan *plan);
