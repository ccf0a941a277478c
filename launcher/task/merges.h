/* What merging tasks would do, as `git merge-tree` tells it. No ref, index or checkout changes. */
#pragma once

#include "launcher/store/worktree.h"

/*
 * Whether the history of `targets`, which are arguments of `git rev-list`, has all the work of
 * `revision`: its commits, or the same changes from a squash or a rebase.
 */
bool merges_contain(const HostGit *git, const char *const *targets, const char *revision);

/* A task that has work to merge. */
typedef struct {
    const char *name;
    GitLayout *layout;
    HostGit *git;           /* in its worktree; it is of no other use afterwards */
    GPtrArray *uncommitted; /* of paths; likewise */
    GPtrArray *conflicts;   /* gets the names of the others with which it would conflict */
    const char *snapshot;   /* is set to a commit with all its work, if that can be made */
} MergeSide;

/* `sides` is of MergeSide, from any repositories. */
void merges_find_conflicts(GPtrArray *sides);
