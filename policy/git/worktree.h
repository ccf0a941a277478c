/* The three files that tie a worktree of the run's making to its repository. */
#pragma once

#include "policy/git/discovery.h"
#include "policy/rules/table.h"

/* These return NULL, or why the file is refused. */

/* For a GIT_ENTRY_POINTER. *replacement may be set to what is to be stored. */
const char *git_worktree_check_pointer(GitDiscovery *git, const Table *table, const GitPath *at,
                                       GBytes *content, GBytes **replacement);

/* For a `.git` file in `top` that leads to a GIT_ENTRY. */
const char *git_worktree_check_tree(const GitSite *site, const char *top, const GitPath *entry);
