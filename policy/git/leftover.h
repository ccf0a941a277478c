/*
 * What must not outlive the run that made it in a git directory: locks, which would block git on
 * the host; MERGE_RR, whose paths may lead through symlinks; and the entry of a worktree in the
 * sandbox's /tmp. Thread-safe.
 */
#pragma once

#include "policy/git/discovery.h"

/* The run has made this change. */
void git_leftover_note(GitDiscovery *git, const PolicyChange *change);

/* Those that are still the run's, each lock before the file that it locks. */
GStrv git_leftover_list(GitDiscovery *git);
