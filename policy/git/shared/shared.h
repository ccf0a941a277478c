/*
 * The guards over what the worktrees of a repository share: objects, refs and the stash. Each
 * function is their half of the one in policy/policy.h with a like name. Thread-safe.
 */
#pragma once

#include "policy/git/discovery.h"
#include "policy/git/format/moves.h"

typedef struct GitShared GitShared;

/* Both arguments have to outlive it. */
GitShared *git_shared_new(GitDiscovery *git, const GPtrArray *rules);
void git_shared_free(GitShared *shared);

void git_shared_see(const GitShared *shared, const char *path, PolicySight *sight);
GStrv git_shared_names(const GitShared *shared, const char *dir);
GBytes *git_shared_content(const GitShared *shared, const char *path, GBytes *stored);

/* These two narrow a decision that allows the change. */
void git_shared_decide(GitShared *shared, const PolicyChange *change, PolicyDecision *decision);
void git_shared_validate(GitShared *shared, const char *path, GBytes *after,
                         PolicyDecision *decision);

void git_shared_commit(GitShared *shared, const PolicyChange *change);

const char *git_shared_against_move(GitShared *shared, const GitRefMove *move);
