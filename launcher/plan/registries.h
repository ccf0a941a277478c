/*
 * The registries that the user's package managers ask. Without that choice, a run would send the
 * names of private packages to the public registry. The choice comes inside, and no login does.
 */
#pragma once

#include "launcher/plan/plan.h"

/*
 * Fills plan->registries with each of the user's files that makes such a choice, with only that as
 * its text. Returns their paths.
 */
GStrv registries_find(Plan *plan);

/* The caller's variables that make one, as "NAME=VALUE". */
GStrv registries_variables(const Plan *plan);

/* The http and https URLs in both. None is from a file that a run with these rules can write. */
GStrv registries_urls(const Plan *plan);
