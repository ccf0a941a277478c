/* Puts refs back by value, under git's own locks, however they are stored. */
#pragma once

#include "fs/save_steps.h"
#include "launcher/history/restore.h"

/* `saver` is told of each change before git makes it. It is NULL for a dry run. */
void restore_refs(const Restore *restore, StepSaver *saver);
