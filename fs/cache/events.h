/* The thread that reads inotify's events, folds them, and has each reconciled. */
#pragma once

#include "fs/core/fs.h"

/* Sets Fs.inotify. Without inotify there are no watches, and so only short lifetimes. */
void events_start(Fs *fs);
