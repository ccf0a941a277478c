/*
 * A worker is a child that reads what runs have left in the store, so that the launcher never does.
 * It has no capabilities, no sockets, and of the user's files only those that its Work names. It
 * may start git. It prints on the launcher's standard streams.
 */
#pragma once

#include "launcher/common/work.h"

/*
 * Runs work->function in a worker, and returns its status. Unless `result` is NULL, it gets what
 * the worker has returned, or no bytes; a NUL that is not counted follows them. Call it
 * single-threaded.
 */
int worker_run(const Work *work, GBytes **result, GError **error);

/* For a result of words that each end with a NUL: those, as char *. NULL if the worker fails. */
GPtrArray *worker_run_for_words(const Work *work, GError **error);

/* For a subcommand that only reads: runs `function` on the workspace that the options name. */
int worker_report(WorkFunction function, const Options *options, GError **error);

/*
 * The plan for a worker that changes files: the user's rule file, and then `rules`, which is of
 * Rule. Those come from the command line or from plan/grants.h, and never from a worker.
 */
Plan *worker_plan(const Workspace *workspace, GPtrArray *rules, GError **error);

/*
 * As worker_run(), but with WORK_CHANGES, and on record as a run of its own whose command is `wsfs
 * SUBCOMMAND`. A run that changes nothing is not kept.
 */
int worker_run_recorded(const Work *work, GBytes **result, GError **error);
