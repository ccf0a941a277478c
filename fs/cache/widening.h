/* Putting wider rules in force while the view is in use. See FsConfig.await_policy. */
#pragma once

#include "fs/core/fs.h"

int widening_start(Fs *fs);
