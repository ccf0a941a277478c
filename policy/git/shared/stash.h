/*
 * The guard `git-stash`. The stash is the reflog of refs/stash, and the host has one for all
 * worktrees. A run sees the entries that its workspace made, which are marked so, and the unmarked
 * ones of its branch. What it writes is merged with the entries that it does not see.
 *
 * With reftable, the run sees one more table on top of the stack, which leaves only its entries. If
 * a new tables.list differs from the merged stash, yet another table is put on top to mend that.
 */
#pragma once

#include <stdatomic.h>

#include "policy/git/shared/item.h"
#include "policy/git/shared/protection.h"

typedef struct {
    const GitSite *site;
    GitProtection *protection;
    char *mark;          /* stands before the committer's name; NULL where the stash is shared */
    char *first_branch;  /* that the run started on, or NULL */
    atomic_bool locked;  /* by this run */
    atomic_bool dropped; /* it has rewritten the log since it last took the lock */
} GitStash;

GitStash git_stash_start(const GitSite *site, GitProtection *protection);

/* By the name alone: whether git_stash_content() is about it, and whether `dir` holds such a file.
 */
bool git_stash_may_show(const GitStash *stash, const char *path);
bool git_stash_is_in(const GitStash *stash, const char *dir);

/* See policy_shown_content(). */
GBytes *git_stash_content(const GitStash *stash, const GitItem *item, GBytes *stored);

/* Narrows a decision that allows the change. A change with one path has an ITEM_NONE for `to`. */
bool git_stash_decide(const GitStash *stash, const PolicyChange *change, const GitItem *from,
                      const GitItem *to, PolicyDecision *decision);

/* The same for new content; `after` is NULL for a removal. It may set a replacement. */
bool git_stash_validate(const GitStash *stash, const GitItem *item, GBytes *after,
                        PolicyDecision *decision);

/* Whether the run could have made the move. */
bool git_stash_allows(const GitStash *stash, const GitRefMove *move);

/* The run has made this change of names. */
void git_stash_note(GitStash *stash, const PolicyChange *change);
