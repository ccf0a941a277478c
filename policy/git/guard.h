/*
 * The guards that keep git on the host safe: the rights at one path, from the table of roles and
 * from what discovery found. change.h weighs the two ends of a change together.
 */
#pragma once

#include "policy/git/discovery.h"
#include "policy/rules/rights.h"

/* One end of a change. */
typedef struct {
    GitPath at;
    Rights rights;
    GuardId guard;         /* the one in charge of its role */
    bool validated;        /* the content has to pass git_validate() */
    GitSnapshot *snapshot; /* holds the details of denials; or NULL */
} GitEnd;

static inline void git_end_clear(GitEnd *end)
{
    g_clear_pointer(&end->snapshot, git_snapshot_unref);
}
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(GitEnd, git_end_clear)

/* Whether it can be used as any other file or directory can. */
static inline bool git_end_is_plain(const GitEnd *end)
{
    return !(end->rights.denied & ~MAY_MAKE_SPECIAL);
}

/* Withholds all but the `kept` rights. */
void git_end_limit(GitEnd *end, unsigned kept, GuardId guard);

/* By the role alone, without touching the disk. */
GitEnd git_end_by_name(const GitSite *site, GitPath at);

/* With all that is known of the path. */
GitEnd git_end_by_disk(GitDiscovery *git, const char *path, bool is_dir);

/* The guard that a plain bind at `dir` would switch off, or NULL. */
const Rule *git_guard_below(GitDiscovery *git, const char *dir);
