/*
 * The files in git directories that must not outlive the run that made them: locks, which would
 * block git on the host, and MERGE_RR, whose paths could by then lead through symlinks.
 * Thread-safe.
 */
#pragma once

#include "policy/git/discovery.h"

/* The run has made this change. */
void git_leftover_note(GitDiscovery *git, const PolicyChange *change);

/* Those that are still the run's, each lock before the file that it locks. */
GStrv git_leftover_list(GitDiscovery *git);
