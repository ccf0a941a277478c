/* The record of a task: what `wsfs new` made, which `wsfs rm` may remove, and what it was given. */
#pragma once

#include "launcher/store/git.h"
#include "launcher/store/workspace.h"

/* The strings are interned. */
typedef struct {
    const char *common_dir; /* of the repository */
    const char *branch;     /* without refs/heads/ */
    bool made_branch;
    const char *fork;    /* the commit at which its work begins; or NULL */
    const char *from;    /* the ref that it started from; or NULL */
    bool needs_setup;    /* its set-up has not succeeded yet */
    const char *profile; /* or NULL */
    GPtrArray *rules;    /* of Rule: its options, and what its --policy files said */
    GStrv command;       /* may be empty */
} Task;

Task *task_new(void);
void task_free(Task *task);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Task, task_free)

/* *task is NULL for a workspace that `wsfs new` did not make. */
bool task_read(const Workspace *workspace, Task **task, GError **error);

/* The same by name; NULL also if it cannot be read. */
Task *task_get(const StorePaths *paths, const char *name);

/* Also leaves a mark in the worktree's git directory. */
bool task_write(const Workspace *workspace, const Task *task, GError **error);

/* Whether the project is still that very worktree, and not another that was put in its place. */
bool task_owns_project(const Workspace *workspace, const Task *task);

/* What it is to be merged into: the ref that it started from, or else the main checkout's HEAD. */
const char *task_target(const Task *task);

/* That, its copies on remotes, and the HEADs of those and of the main checkout, for `rev-list`. */
GStrv task_targets(const Task *task);

/* The name for a new task's workspace. It is in use if the repository has that task already. */
char *task_choose_name(const StorePaths *paths, const char *common_dir, const char *branch);

/* The workspace that a name or a branch means in `directory` (NULL: here). It need not exist. */
char *task_find_name(const StorePaths *paths, const char *given, const char *directory);

/*
 * The files that were copied or that set-up made. While unchanged, they are no work of a task's.
 * Paths are relative to the project.
 */
GKeyFile *task_files_read(const Workspace *workspace);
bool task_files_has(GKeyFile *files, const Workspace *workspace, const char *path);

/* Leaves out the copies whose original is not known to be there still. */
void task_files_forget_orphans(GKeyFile *files);

/* `source` is the checkout that they were copied from, or NULL if set-up made them. */
bool task_files_add(const Workspace *workspace, const GPtrArray *paths, const char *source,
                    GError **error);
