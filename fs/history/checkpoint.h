/* Makes checkpoints. It reads no stored byte, so the launcher may call it. */
#pragma once

#include "fs/history/log.h"

#define CHECKPOINT_LABEL_LIMIT 200

/*
 * Marks this moment for all runs, live ones too. `workspace` is the directory that holds `history`.
 * `run` is the one that asks from inside, which writes only below `history` and gets EDQUOT past
 * its quota; or 0 for the user. Returns the moment, or a negative errno.
 */
gint64 checkpoint_add(int workspace, unsigned run, const char *label);

/* Only ends the steps of all runs. `dir` is the `history` directory. Returns the same. */
gint64 checkpoint_cut(int dir);
