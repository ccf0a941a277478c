/* Works out a changeset from the logs alone, by playing their records on a tree that starts empty.
 */
#pragma once

#include "launcher/history/changeset.h"

/* `steps` are in order. Only what those in `counting` changed counts; NULL stands for all. */
Changeset *playback_steps(const Timeline *timeline, const GPtrArray *steps,
                          const GPtrArray *counting);
