/*
 * What a path is among the objects and refs that a run shares with others: those of the workspace's
 * repository, and of each repository in a grant that the run has not made. Submodules and the
 * repositories in the workspace are the run's own, and have no such items.
 */
#pragma once

#include "policy/git/discovery.h"

typedef struct {
    GitItemKind kind;
    const char *path;
    const char *name; /* the end of `path`, below the git directory */
    bool own;         /* of the workspace's repository */
} GitItem;

/* `path` may be NULL. */
GitItem git_item_find(GitDiscovery *git, const char *path);

/* The path of `name` in the item's git directory. */
char *git_item_beside(const GitItem *item, const char *name);

char *git_item_git_dir(const GitItem *item);

/* For what a directory carries: whether it goes with its whole repository, and keeps its name. */
bool git_item_moves_along(const GitItem *from, const GitItem *to);

/* Whether the change can give a regular file content, at its new name if it has one. */
bool git_item_gets_content(const PolicyChange *change);

/* Has that content validated, in the guard's name. */
void git_item_validate(PolicyDecision *decision, GuardId guard);

/* Makes `decision` a refusal, and returns false. */
bool git_item_refuse(PolicyDecision *decision, GuardId guard, const char *why);
