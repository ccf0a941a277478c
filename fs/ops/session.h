/* The libfuse session, and what it agrees with the kernel. */
#pragma once

#include "fs/core/fs.h"

/* Sets Fs.session, on Fs.config.fuse_fd, and answers the kernel's INIT. */
int session_start(Fs *fs);
