/* Takes refs back by value. The launcher's broker moves them, under git's own locks. */
#pragma once

#include "fs/history/saver.h"
#include "launcher/worker/history/outcome.h"
#include "launcher/worker/history/playback.h"

/* After the files. `saver` is NULL in a dry run. */
bool undo_refs(Outcomes *outcomes, const Playback *playback, char *const *names, bool force,
               Saver *saver, GError **error);
