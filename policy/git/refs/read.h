/*
 * The one reader of refs, for any repository: loose, packed or in a reftable, with either hash.
 * Git is not run. Files that hold many refs are cached for the process. Thread-safe.
 *
 * A value is an id or "ref: NAME", and "" for none.
 *
 * Each entry of a reflog, and so of the stash, counts as a ref too. Its name is the ref's name, a
 * space and more; for the stash, the entry's id. Its value is its position from the oldest, a space
 * and its line without the old id: "3 ID WHO\tMESSAGE".
 *
 * `git_dir` is a real path: that of a repository, or of a linked worktree's entry in one.
 */
#pragma once

#include "policy/git/format/refs.h"

/* The value of a ref or of an entry; NULL if it cannot be read. */
char *git_ref_read(const char *git_dir, const char *name);

/* The branch that HEAD names, as refs/heads/NAME; NULL if it is detached or cannot be read. */
char *git_ref_branch(const char *git_dir);

/* For the name of an entry, the ref whose reflog it is in; else NULL. */
char *git_ref_of_entry(const char *name);

/* Whether two values of `name` are the same. An entry only comes and goes, wherever it stands. */
bool git_ref_same(const char *name, const char *one, const char *other);
