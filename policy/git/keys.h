/* Which changes to a repository's config are harmless to the host. */
#pragma once

#include "policy/git/format/config.h"
#include "policy/git/role.h"

typedef struct {
    const GitConfig *before;
    const GitConfig *after;
    const GitConfig *peer; /* config.worktree for a config, and the reverse */
    bool nested; /* a repository that the sandbox may make and delete, so it sets a few more keys */
    bool per_worktree;   /* the file is a config.worktree */
    const GitSite *site; /* NULL allows no absolute path for a submodule */
    const char *git_dir; /* that holds the file */
} GitConfigChange;

/* Appends to `detail` the key that is refused or, when all is allowed, any new URLs. */
bool git_keys_allow(const GitConfigChange *change, GString *detail);
