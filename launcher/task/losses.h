/* What removing a workspace would lose: all that no tool makes again and no other place has. */
#pragma once

#include "launcher/store/task.h"

/* What goes with a workspace. */
typedef struct {
    Workspace *workspace; /* NULL if its record is damaged */
    Task *task;           /* or NULL */
    HostGit *git;         /* in the task's repository; NULL if there is none */
    char *branch;         /* the ref, if the task made it and it is there; or NULL */
    bool has_worktree;
    GPtrArray *entries; /* the git directories of that worktree and of those inside it */
} Removal;

/* Such as "2 uncommitted files (a, b), 1 unmerged commit (fix)"; "" for nothing; or NULL. */
char *losses_describe(const Removal *removal, GError **error);
