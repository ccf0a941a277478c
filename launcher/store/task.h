/* The record of what `wsfs new` made for a workspace, which is what `wsfs rm` may remove. */
#pragma once

#include <sys/stat.h>

#include "launcher/store/workspace.h"

typedef struct {
    const char *common_dir; /* of the repository; interned */
    bool made_branch;       /* it has the workspace's name */
    GKeyFile *file;         /* has the stamps of the copied files */
} Task;

Task *task_new(const char *common_dir, bool made_branch);
void task_free(Task *task);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Task, task_free)

/* *task is NULL for a workspace that `wsfs new` did not make. */
bool task_read(const Workspace *workspace, Task **task, GError **error);

/* Also leaves a mark in the worktree's git directory. */
bool task_write(const Workspace *workspace, const Task *task, GError **error);

/* Whether the project is still that very worktree, and not another that was put in its place. */
bool task_owns_project(const Workspace *workspace, const Task *task);

/* `path` is relative to the project. An unchanged copy is no work of the task's. */
void task_note_copy(Task *task, const char *path, const struct stat *st);
bool task_is_unchanged_copy(const Task *task, const char *path, const struct stat *st);
