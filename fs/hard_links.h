/*
 * A change in place reaches every name of a file, and pnpm, uv and `git clone` fill a tree with
 * hard links to files elsewhere. So unless all its names are the run's to write, the name that is
 * being changed first gets a file of its own.
 */
#pragma once

#include "fs/call.h"

HardLinks *hard_links_new(void);

/* Before a change that the policy allows, or after an open for one. It turns `at` to the copy. */
int hard_links_separate(Call *call);
