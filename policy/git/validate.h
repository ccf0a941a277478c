/* The files whose content matters to git on the host, and what may be written to them. */
#pragma once

#include "policy/git/discovery.h"
#include "policy/rules/table.h"

/* See policy_validate(). */
PolicyDecision git_validate(GitDiscovery *git, const Table *table, const char *path, GBytes *before,
                            GBytes *after);

/* Whether the `.git` file `from` still leads to a guarded place when it is at `to`. */
bool git_validate_carry(const GitSite *site, const char *from, const char *to);
