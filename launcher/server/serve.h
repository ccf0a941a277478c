/* The server's process: outside the sandbox's namespaces, and confined to the trees it serves. */
#pragma once

#include "fs/core/event.h"
#include "launcher/plan/plan.h"

/* What runs in the server's process beside the view. It inherits the caller's memory by fork. */
typedef struct {
    int journal_fd;             /* the run's journal, or -1 */
    unsigned run;               /* its number, or 0 to save nothing for undo */
    FsObserver observer;        /* called after the journal; or NULL */
    void (*finish)(void *data); /* called, still confined, when serving has ended; or NULL */
    void *data;
    int keep_fd;     /* one more descriptor that stays open for these two, or -1 */
    bool exact;      /* see FsConfig */
    bool is_further; /* likewise */
    bool trace;
} ServerHooks;

/*
 * The life of a forked server; returns its exit status. It waits for MESSAGE_VIEW on `from_init`,
 * serves until `supervisor` hangs up, and answers there with MESSAGE_SERVED or MESSAGE_FAILED.
 * Meanwhile `from_init` may bring all the text of `wsfs allow`, which it answers as in allow.h.
 * After MESSAGE_SERVED it holds none of the user's files, and does nothing but exit.
 */
int serve_main(const Plan *plan, const ServerHooks *hooks, int from_init, int supervisor);

/*
 * Confines the calling process to the plan's trees and serves the view in it; see FsConfig for the
 * descriptors. The caller then leaves with _exit().
 */
bool serve_view(const Plan *plan, const ServerHooks *hooks, int fuse_fd, int spare_fd, int view_fd,
                int stop_fd, GError **error);
