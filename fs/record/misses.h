/*
 * Telling the user of names that a run looked for in vain although the host has them. The host is
 * asked on a thread of its own, so not even the time that a lookup takes tells the sandbox
 * anything.
 */
#pragma once

#include "fs/core/view_path.h"

Misses *misses_new(void);

/* The name is absent from the view, and no rule hides it on purpose. */
void misses_note(const ViewPath *at);

/* Gives the thread a moment to finish what was noted. */
void misses_finish(Fs *fs);
