/*
 * A task's whole work: its worktree against the commit at which it leaves the branch that it is to
 * be merged into. Unlike the log, that leaves out what a rebase or a merge has brought in.
 */
#pragma once

#include "launcher/worker/history/patch.h"

typedef struct {
    char *base;           /* the commit */
    bool base_is_foreign; /* only a remote's branch has it, and a run can move those */
    const char *fork;     /* the base when the task was made */
    unsigned uncommitted; /* how many files `git status` lists */
    Patch *patch;
} TaskWork;

/*
 * *work stays NULL unless the workspace is a task whose worktree has all of `names`, which may be
 * NULL. New objects go to the worker's TMPDIR.
 */
bool task_work_find(const Timeline *timeline, char *const *names, TaskWork **work, GError **error);
void task_work_free(TaskWork *work);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(TaskWork, task_work_free)

/* A sentence for a base that is foreign; else NULL. */
char *task_work_doubt(const TaskWork *work);

typedef struct {
    char *path;
    mode_t before, after; /* 0 where there is no file */
} TaskChange;

/* Of TaskChange; or NULL. */
GArray *task_work_changes(const TaskWork *work, GError **error);

/* The set of paths that have changed between the fork and the base, and their directories. */
GHashTable *task_work_brought(const TaskWork *work);
