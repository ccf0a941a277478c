/* A command's stdout and stderr: passed on as they come, kept in order, and played again. */
#pragma once

#include "policy/base/fd.h"

#define TRANSCRIPT_LIMIT_MIB 16

/* Whether our stdout and stderr are one terminal, pipe or file, where their order shows. */
bool transcript_streams_meet(void);

typedef struct {
    pid_t pid;
    Fd stdio[3]; /* for the command; there is nothing to read */
    Fd store;
} Capture;

/*
 * Forks a process that collects the output, and with `live` also passes it on. With `merged` both
 * streams share a pipe, which is the only way to keep their exact order, and count as stdout.
 */
Capture *capture_start(bool merged, bool live, GError **error);

/* Waits for the end of the output. *transcript is NULL when that was past the limit. */
bool capture_finish(Capture *capture, GBytes **transcript, GError **error);
void capture_free(Capture *capture);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Capture, capture_free)

/* A reader that has gone away is no error. */
bool transcript_play(GBytes *transcript, GError **error);

/* All that was written to descriptor 1 or 2. */
GString *transcript_stream(GBytes *transcript, int fd);
