/* A check that a sandbox has asked for: its rules are those of that run, or narrower. */
#pragma once

#include "launcher/plan/plan.h"

/*
 * Appends those of the run's rules that a check takes. What only its profile grants, the network
 * and sockets stay behind, so that the check is the same as one that is started on the host.
 */
void narrow_copy_rules(const Plan *run, GPtrArray *rules);

/* Removes each grant of a path that the run does not see, such as one made since it started. */
void narrow_drop_unseen(const Plan *run, GPtrArray *rules);

/*
 * Gives the check its command, directory, variables and `env` rules. The caller keeps `variables`.
 * None of these changes a right, and no path in them is looked up on the host.
 */
bool narrow_set_call(Plan *plan, char *const *command, const char *directory, char **variables,
                     GPtrArray *env_rules, GError **error);
