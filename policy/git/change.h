/* The rights that git's guards give to one change, where they depend on both of its ends. */
#pragma once

#include "policy/git/guard.h"

typedef struct {
    GitEnd from;
    GitEnd to;      /* all zeros for a change with one path */
    bool validated; /* see PolicyDecision */
} GitChange;

void git_change_weigh(GitDiscovery *git, const PolicyChange *change, GitChange *weighed);

static inline void git_change_clear(GitChange *weighed)
{
    git_end_clear(&weighed->from);
    git_end_clear(&weighed->to);
}
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(GitChange, git_change_clear)
