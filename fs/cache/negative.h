/*
 * The names that the kernel remembers as absent for long. It never says when it drops one, and has
 * no way to drop them all, so this bounded list is what lets us take them back when events are
 * lost.
 */
#pragma once

#include "fs/core/path.h"

Absences *absences_new(void);

/* How long the kernel may remember that the name is absent. */
double absence_note(const Place *place);

/* These two need Fs.lock. */
void absence_forget(Fs *fs, const Node *dir, const char *name);
void absence_expire_all(Fs *fs);
