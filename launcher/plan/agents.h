/*
 * What a profile cannot say with rules. Each agent has one file that it must write, and that names
 * programs which the host's copy of the agent would start. The workspace gets a copy of its own.
 */
#pragma once

#include "launcher/plan/plan.h"

/* Adds a warning if the caller keeps the agent's files where its profile does not look. */
void agents_check(Plan *plan);

typedef struct {
    const char *profile;
    const char *variable; /* moves the agent's files */
    const char *dir;      /* in the home */
    const char *name;
    bool refreshed;          /* whenever the host's is newer; else it is copied once */
    const char *const *keys; /* of a JSON object, the only ones to copy; or NULL */
} Seed;

/* That file for the plan's profile, or NULL; and its real path. */
const Seed *agents_find_seed(const Plan *plan);
char *agents_seed_path(const Plan *plan, const Seed *seed);
