/* Which refs of the workspace's repository a run must leave as they are. Thread-safe. */
#pragma once

#include "policy/git/format/moves.h"
#include "policy/git/role.h"

typedef struct GitProtection GitProtection;

/* Takes the `protect-ref` rules from `rules`. Both arguments have to outlive it. */
GitProtection *git_protection_new(const GitSite *site, const GPtrArray *rules);
void git_protection_free(GitProtection *protection);

/* Why that ref has to keep its value and its reflog, or NULL. */
const char *git_protection_of(GitProtection *protection, const char *name);

/* Why the move, in whichever repository, must not be made; or NULL. */
const char *git_protection_against(GitProtection *protection, const GitRefMove *move);

/* Whether another worktree is on that branch. */
bool git_protection_is_checked_out(GitProtection *protection, const char *name);
