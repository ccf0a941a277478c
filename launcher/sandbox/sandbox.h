/* Carrying out a plan: the supervisor, the server's process, init and the command. */
#pragma once

#include "fs/record/event.h"
#include "launcher/plan.h"

/* What runs in the server's process beside the view. It inherits the caller's memory by fork. */
typedef struct {
    int journal_fd;             /* the run's journal, or -1 */
    FsObserver observer;        /* called after the journal; or NULL */
    void (*finish)(void *data); /* called, still confined, when serving has ended; or NULL */
    void *data;
    int keep_fd; /* one more descriptor that stays open for these two, or -1 */
    bool exact;  /* see FsConfig */
    bool trace;
} ServerHooks;

typedef struct {
    int status;  /* the command's; 128+N for a signal, 127 not found, 126 not executable */
    bool killed; /* the command died of a signal, or wsfs passed one on to it */
} SandboxExit;

/*
 * Runs the plan's command with `stdio` as its descriptors 0 to 2, and returns when nothing of the
 * sandbox is left. False means that set-up failed or the server died. Call it single-threaded.
 */
bool sandbox_run(const Plan *plan, const ServerHooks *hooks, const int stdio[3], SandboxExit *exit,
                 GError **error);

/*
 * Confines the calling process to the plan's trees and serves the view in it; see FsConfig for the
 * descriptors. The caller then leaves with _exit().
 */
bool sandbox_serve(const Plan *plan, const ServerHooks *hooks, int fuse_fd, int spare_fd,
                   int view_fd, int stop_fd, GError **error);
