/*
 * What only the disk can tell about a path: whether git's settings name it, or it lies in another
 * worktree or in a git directory that is not called `.git`. It is found on first use, from the
 * directories above the path, and follows the host's changes. Every function is thread-safe.
 */
#pragma once

#include "policy/git/repo.h"

/*
 * What was found for one directory. It never changes, and is replaced whole. A directory that adds
 * nothing shares the snapshot of its parent.
 */
typedef struct {
    GPtrArray *repos;    /* of GitRepo: all whose settings may name a path in the directory */
    GPtrArray *git_dirs; /* of const char *: their common dirs, but for those that the run made */
    const char *unreadable; /* as in GitRepo */
    char *closed;    /* the outermost directory that cannot be searched for a `.git`; or NULL */
    bool in_sibling; /* the directory lies in another worktree, nested in the workspace */
    bool transient;  /* a chmod or a write can outdate it, so it serves one question only */
    gint64 taken_at; /* monotonic */
} GitSnapshot;

void git_snapshot_unref(void *snapshot);

typedef struct {
    GitSite site;       /* constant once the policy is made */
    GitSnapshot *first; /* of the workspace, at the start */

    GMutex lock;           /* over all below; no other lock is taken under it */
    GHashTable *snapshots; /* directory to GitSnapshot */
    GHashTable *repos;     /* directory to GitRepo; "" has the user's config */
    GHashTable *made;      /* the identities of the git directories that this run has made */
    GHashTable *leftovers; /* path to inode number; see leftover.h */
    GPtrArray *modules;    /* of GitRepo: the submodules that name files, which may be anywhere */
    bool modules_closed;   /* a mode may keep some from being found */
    gint64 modules_expire;
} GitDiscovery;

/* Reads the user's config, so it comes before the server is confined. Takes over the site's lists.
 */
GitDiscovery *git_discovery_new(const GitSite *site);
void git_discovery_free(GitDiscovery *git);

/* A reference to the snapshot for a directory, or for the one that holds a file. */
GitSnapshot *git_discovery_snapshot(GitDiscovery *git, const char *path, bool is_dir);

bool git_discovery_was_made(GitDiscovery *git, const char *git_dir);

/* The run has made this change of names. */
void git_discovery_note(GitDiscovery *git, const PolicyChange *change);
