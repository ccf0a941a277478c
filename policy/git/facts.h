/*
 * What only the disk can tell about a path: whether git's settings name it, or it lies in another
 * worktree or in a git directory that is not called `.git`. Facts are found on first use, from the
 * directories above the path, and follow the host's changes. Every function is thread-safe.
 */
#pragma once

#include "policy/build/build.h"
#include "policy/git/place.h"

typedef enum {
    GIT_GUARD_NONE,
    GIT_GUARD_WORKTREES,
    GIT_GUARD_POINTERS,
    GIT_GUARD_HOOKS,
    GIT_GUARD_CONFIG,
    GIT_GUARD_NESTED,
} GitGuardId;

typedef struct {
    GitGuardId inside; /* the guard of a file or tree that holds the path */
    GitGuardId above;  /* the guard of one that is reached through the path */
    bool blind;        /* a mode keeps git's files from being read, so anything may be guarded */
    GPtrArray *rests;  /* the end of the path below each git directory around it; or NULL */
} GitFindings;

static inline void git_findings_clear(GitFindings *found)
{
    g_clear_pointer(&found->rests, g_ptr_array_unref);
}
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(GitFindings, git_findings_clear)

typedef struct GitFacts GitFacts;

/* Reads the user's config, so it comes before the server is confined. `site` must outlive it. */
GitFacts *git_facts_new(const GitSite *site, GuardSet lifted);
void git_facts_free(GitFacts *facts);

GitFindings git_facts_survey(GitFacts *facts, const char *path, bool is_dir);

/*
 * Whether git at `top`, with that git directory, would take hooks or settings from elsewhere. Such
 * a pair must be neither made nor parted: those files are guarded only while it exists.
 */
bool git_facts_reach_out(GitFacts *facts, const char *top, const char *git_dir);

/* A repository is about to appear: for a while, look at the disk for every answer. */
void git_facts_expect_change(GitFacts *facts);

/* Appends the files and directories that were read at the start (char *, owned). */
void git_facts_list_read(GitFacts *facts, GPtrArray *paths);

/* Appends the workspace's hooks and included files, which need not exist (char *, owned). */
void git_facts_list_obeyed(GitFacts *facts, GPtrArray *paths);

/* Whether the guard is one of those lifted. */
bool git_guard_is_lifted(GitGuardId guard, GuardSet lifted);
