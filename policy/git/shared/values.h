/* What refs are set to on disk, and which of them a run must leave so. Thread-safe. */
#pragma once

#include "policy/git/role.h"

typedef struct GitValues GitValues;

/* Takes the `protect-ref` rules from `rules`. Both arguments have to outlive it. */
GitValues *git_values_new(const GitSite *site, const GPtrArray *rules);
void git_values_free(GitValues *values);

/* Why that ref of the workspace's repository has to keep its value, or NULL. */
const char *git_values_protection(GitValues *values, const char *name);

/* Whether another worktree is on that branch. */
bool git_values_is_checked_out(GitValues *values, const char *name);

/* The branch that a git directory's HEAD file names, as refs/heads/NAME; or NULL. */
char *git_values_branch(const char *git_dir);

/* The value in the packed-refs of `git_dir`, or NULL. */
char *git_values_packed(GitValues *values, const char *git_dir, const char *name);

/*
 * Whether the workspace's repository may get that packed-refs, or `git_dir` that tables.list. `why`
 * is set on a refusal.
 */
bool git_values_allow_packed(GitValues *values, GBytes *content, GString *why);
bool git_values_allow_tables(GitValues *values, const char *git_dir, GStrv tables, GString *why);

/* The names in the tables.list of `git_dir`; NULL if it is malformed. */
GStrv git_values_tables(const char *git_dir);
