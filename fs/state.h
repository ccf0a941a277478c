/* Sets up what the gate needs of an Fs, with or without FUSE. */
#pragma once

#include "fs/core/fs.h"

/* It lasts as long as the process, as a server's threads do. `root_fd` is negative on a failure. */
Fs *state_new(const FsConfig *config);
