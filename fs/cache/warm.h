/*
 * An agent starts slowly and then waits on its model. That time goes into showing the kernel the
 * tracked files: first their names and attributes, then the content of the small ones. The work is
 * bounded, is done once, and pauses at the sandbox's first request.
 */
#pragma once

#include "fs/core/fs.h"

/* Starts the work, or goes on with it. For the pool to call when the view has become idle. */
void warm_resume(Fs *fs);
