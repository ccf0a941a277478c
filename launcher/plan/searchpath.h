/* PATH: nothing that a sandbox can write may shadow a system command, inside or on the host. */
#pragma once

#include "launcher/plan/plan.h"

/* The caller's PATH, or the usual one. An empty entry is given as ".". */
GStrv searchpath_entries(void);

/* The caller's entries that come before one outside the workspace, made absolute. */
GStrv searchpath_early_dirs(const Plan *plan);

/* `path` with the entries that the sandbox can write moved to the end. Needs plan->mounts. */
char *searchpath_reorder(const Plan *plan, const char *path);

#define SEARCHPATH_DEFAULT "/usr/local/bin:/usr/bin:/bin"
