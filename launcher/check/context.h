/*
 * The inputs of a check that the server does not see: the command, its environment, the rules, and
 * marks of the system directories, which are plain binds.
 */
#pragma once

#include "launcher/plan/plan.h"

/* One line for each input: a digest, so that no secret is stored, and what to call it. */
GStrv context_capture(const Plan *plan);

/* The name of the first input that differs, within one of the arguments; or NULL. */
const char *context_difference(char *const *before, char *const *now);

/* Whether the same files are in sight. */
bool context_same_rules(char *const *before, char *const *now);

/* Why no run under this plan can be verified, or NULL. */
char *context_leak(const Plan *plan);
