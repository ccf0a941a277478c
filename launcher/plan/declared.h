/* What `check` and `file` rules give a run, for its agent to use. */
#pragma once

#include "launcher/plan/plan.h"

/* Of GStrv, each once. */
GPtrArray *declared_checks(const Plan *plan);

/* The command as it would be typed in a shell. */
char *declared_text(char *const *command);

/* Appends the files, and a script for bash and zsh that sends the checks through `wsfs check`. */
void declared_want_mounts(const Plan *plan, GPtrArray *wanted);
