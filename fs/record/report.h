/* Passing events to the observer and the trace. */
#pragma once

#include "fs/core/fs.h"

/* Whether every request is reported, and before its answer. Otherwise only refusals and failures.
 */
static inline bool report_is_full(const Fs *fs)
{
    return fs->config.exact || fs->config.trace;
}

void report_event(Fs *fs, const FsEvent *event);

/* Reports a request on an open file: to the trace, and a failure to an exact observer. */
void report_operation(Fs *fs, Node *node, const char *op, int result);
