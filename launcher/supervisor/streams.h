/*
 * Standard streams that are files. Through /proc/self/fd a command could open such a file again,
 * and so write what it was given to read, or empty what it was to add to. Terminals, pipes, files
 * without a name and a file that was emptied for the output pass as they are.
 */
#pragma once

#include "policy/base/fd.h"

typedef struct {
    const int *given;
    int fds[3];     /* for the command */
    Fd copies[3];   /* those of `fds` that stand in for a file, or -1 */
    Fd channels[3]; /* to the process that empties such a pipe into the file, or -1 */
} Streams;

/* Clear the streams also if this fails. */
bool streams_open(Streams *streams, const int given[3], GError **error);

/* Returns once the output so far is in its files, and the input is where the command left it. */
bool streams_finish(const Streams *streams, GError **error);

void streams_clear(Streams *streams);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Streams, streams_clear)
