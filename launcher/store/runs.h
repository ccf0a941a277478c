/* The runs that a workspace keeps, each with a journal and its grants: listing and pruning them. */
#pragma once

#include "fs/history/log.h"
#include "launcher/store/workspace.h"

#define HISTORY_RUN_LIMIT 200U
#define HISTORY_SIZE_LIMIT ((gint64)128 * 1024 * 1024) /* of the journals */
#define HISTORY_LOG_LIMIT ((guint64)1024 * 1024 * 1024)

/* The directory in which earlier versions saved for undo. */
#define RUNS_OLD_STEPS "undo"

char *runs_dir(const Workspace *workspace);
char *runs_journal_path(const Workspace *workspace, unsigned number);
char *runs_grants_path(const Workspace *workspace, unsigned number);

/* A symlink that reads the exit status, where the store had no block left for the journal's end. */
char *runs_end_path(const Workspace *workspace, unsigned number);

/* Of unsigned, oldest first. */
GArray *runs_list(const Workspace *workspace, GError **error);

/* Returns whether the run has anything in the workspace's history. */
bool runs_lengths(const Workspace *workspace, unsigned number, LogLengths *lengths);

/* For the user if `number` is 0, and else for that run. `label` may be NULL. */
bool runs_add_checkpoint(const Workspace *workspace, unsigned number, const char *label,
                         GError **error);

/* Removes the run's journal, grants and history. */
void runs_remove(const Workspace *workspace, unsigned number);

/* Removes the oldest finished runs that are past the limits, unless they have originals. */
void runs_prune(const Workspace *workspace);

/* A sentence that says that runs were pruned, or NULL. */
const char *runs_pruned_notice(const Workspace *workspace);

/* Whether any run has held a change. It reads nothing that they wrote. */
bool runs_have_held(const Workspace *workspace);
