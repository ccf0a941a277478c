/*
 * The refs and the index of the workspace's repository, by value. Git packs refs and refreshes the
 * index as it likes, and other worktrees write to the same files, so the files say too little.
 *
 * A value is an id or "ref: NAME", and "" for none. Each entry of the stash counts as a ref named
 * STASH_ENTRY and its id, whose value is its position and its line in the reflog. Not thread-safe.
 */
#pragma once

#include <string.h>

#include "policy/git/layout.h"

#define STASH_REF "refs/stash"
#define STASH_LOG "logs/" STASH_REF
#define STASH_ENTRY STASH_REF " "

typedef struct GitState GitState;

/* NULL for no layout. */
GitState *git_state_new(const GitLayout *layout);
void git_state_free(GitState *state);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(GitState, git_state_free)

/* False for a name that git could take for an option, several words, or another worktree's ref. */
bool git_state_is_name(const char *name);

char *git_state_value(GitState *state, const char *name);

/* The path of the loose ref, if that holds neither an id nor a name; else NULL. */
char *git_state_broken_file(const GitState *state, const char *name);

/* Whether two values of a ref are the same. An entry of the stash only comes and goes. */
static inline bool git_state_same(const char *name, const char *one, const char *other)
{
    return g_str_has_prefix(name, STASH_ENTRY) ? !*one == !*other : g_str_equal(one, other);
}

/* The values, by name, that the file at `path` has a say in. NULL if it cannot be read. */
GHashTable *git_state_refs(GitState *state, const char *path);

/* Calls `changed` for each ref that has another value than when git_state_refs() gave `before`. */
typedef void (*GitStateChange)(void *data, const char *name, const char *old, const char *new);
void git_state_compare(GitState *state, const char *path, GHashTable *before,
                       GitStateChange changed, void *data);

/* See git_index_digest(). */
guint64 git_state_index(GitState *state, const char *path);
guint64 git_state_digest(const GitState *state, GBytes *index);
