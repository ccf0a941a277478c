/*
 * A change in place reaches every name of a file, and pnpm, uv and `git clone` fill a tree with
 * hard links to files elsewhere. So unless all its names are the run's to write, the name that is
 * being changed first gets a file of its own.
 */
#pragma once

#include "fs/call.h"

HardLinks *hard_links_new(void);

/* Before a change that the policy allows on the host. */
int hard_links_separate(Call *call);

/* After a link has been made. It saves a search for the file's names. */
void hard_links_note(const Call *call);
