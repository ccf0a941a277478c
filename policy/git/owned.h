/*
 * Which entries in a repository's worktrees/ this workspace has made. From when an entry has its
 * `gitdir`, a file in it names the workspace, so the claim lasts into later runs and ends with the
 * entry. Before and after that, only the run that makes or removes the entry knows. Thread-safe.
 */
#pragma once

#include <glib.h>
#include <stdbool.h>

/* No run sees or writes it. It holds "1 ", for its format, and the workspace's path. */
#define GIT_OWNER_FILE "wsfs-owner"

/* Marks the entry that `wsfs new` made, and goes with it. No run writes it. */
#define GIT_TASK_FILE "wsfs-task"

typedef struct GitOwned GitOwned;

/* `workspace` has to outlive it. */
GitOwned *git_owned_new(const char *workspace);
void git_owned_free(GitOwned *owned);

/* `owned` may be NULL, which owns nothing. */
bool git_owned_has(GitOwned *owned, const char *entry);

/* The run has made the entry or changed its `gitdir`; or it has `removed` the entry. */
void git_owned_update(GitOwned *owned, const char *entry, bool removed);
