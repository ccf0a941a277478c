/* Tells the files that a run has made and nobody has changed since, whatever their names are by
 * now. */
#pragma once

#include "launcher/worker/history/timeline.h"

GHashTable *results_load(const Timeline *timeline);

/* For a path from the project. */
bool results_have(GHashTable *results, const Timeline *timeline, const char *path);
