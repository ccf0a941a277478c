/* The functions with which workers begin, but for those of history. See common/work.h. */
#pragma once

#include "launcher/common/work.h"

/* `wsfs log`. With a plan it is for that sandbox, and `data` points to the number of its run. */
int log_work(const Work *work, GError **error);

/* `wsfs accept`: returns the held paths that the options choose, each ended by a NUL. */
int accept_list_work(const Work *work, GError **error);

/* Then shows the changes, asks, and puts them on the host. */
int accept_work(const Work *work, GError **error);

typedef struct {
    const Plan *plan;
    gint64 start;
} EndedRun;

/*
 * At the end of a run in a linked worktree: accepts each change of the EndedRun that only makes a
 * tracked file what the main checkout, `also_reads`, has there.
 */
int accept_trusted_work(const Work *work, GError **error);

/* `wsfs checkpoint` for the run whose number `data` points to. */
int checkpoint_work(const Work *work, GError **error);

int discard_work(const Work *work, GError **error);

/* Returns the paths of the workspace's held changes, each ended by a NUL. */
int held_paths_work(const Work *work, GError **error);

/* The same, each after one of these, and without what managers of git's hooks make again. */
enum {
    HELD_WORK = 'w',
    HELD_COMMITTED = 'c'
};
int held_worth_work(const Work *work, GError **error);

/* Drops what is held and no longer differs from the host. */
int held_tidy_work(const Work *work, GError **error);

/* Returns a few escaped lines on what the run, whose number `data` points to, was refused. */
int refusals_work(const Work *work, GError **error);
