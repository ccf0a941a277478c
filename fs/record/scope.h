/* Which paths are saved for undo, and how. Every function is thread-safe. */
#pragma once

#include "policy/git/layout.h"
#include "policy/policy.h"

typedef enum {
    SCOPE_NONE,     /* nobody would look for it: the private home, git's locks and caches */
    SCOPE_EXCLUDED, /* by a rule, or because a tool makes it again */
    SCOPE_FILE,
    SCOPE_INDEX,    /* see FLAG_INDEX */
    SCOPE_ADDITIVE, /* see FLAG_ADDITIVE */
    SCOPE_REFS,     /* it stores refs of the workspace's repository, which are saved by value */
} ScopeKind;

typedef struct Scope Scope;

/* `git` may be NULL. With `everything`, nothing is excluded and git's locks are files like others.
 */
Scope *scope_new(const char *workspace, const GitLayout *git, bool everything);
void scope_free(Scope *scope);

/* An `undo` or `no-undo` rule, weakest first: a real path, or a pattern for the workspace. */
void scope_add_rule(Scope *scope, const char *value, bool saved);

/* For SCOPE_EXCLUDED, *top is the length of the part of `path` that is, or 0 to name none. */
ScopeKind scope_of(Scope *scope, const char *path, mode_t type, const PolicySight *sight,
                   size_t *top);

/*
 * The run has made something at a path of this `kind`, or moved it there from one of kind *source.
 * A directory that was saved stays so for this run, even if it is tagged or moved to
 * `node_modules`.
 */
void scope_note(Scope *scope, const char *path, mode_t type, ScopeKind kind,
                const ScopeKind *source);
