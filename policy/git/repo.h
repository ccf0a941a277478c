/* One reading of a repository from disk: the files outside it that git would run or obey. */
#pragma once

#include "policy/git/role.h"

typedef struct {
    char *path;
    GuardId guard;
    bool on_the_way; /* only its name matters, not what is below it */
    bool by_default; /* a relative core.hooksPath in the user's config gives every repository one */
    bool template;   /* of init.templateDir, which git copies from but does not run */
} GitTarget;

/* It never changes once read, and is reference-counted. */
typedef struct {
    char *top;     /* NULL for a bare repository and for the user's config */
    char *git_dir; /* both NULL for the user's config, and for a `.git` file that leads nowhere */
    char *common_dir;
    char *ref_dir;    /* where extensions.refStorage puts the refs, or NULL */
    char *unreadable; /* "PATH: CAUSE" for a file that could name anything; or NULL */
    GArray *targets;  /* of GitTarget */
    GPtrArray *read;  /* of char *: the real paths of the files and directories that were read */
    GPtrArray
        *named; /* of char *: the user's config files and what they name, as they are written */
    GPtrArray
        *configs;   /* of char *: the real paths of its includes, or of the user's config files */
    GArray *stamps; /* what was looked at, to notice changes */
    gint64 expires; /* monotonic; a stamp cannot show every change */
} GitRepo;

/* The repository whose checkout is `dir` or, if `bare`, that is `dir`. */
GitRepo *git_repo_read_at(const GitSite *site, const char *dir, bool bare);

/* The repository that `top`, which may be NULL, would have with that git directory. */
GitRepo *git_repo_read_pair(const GitSite *site, const char *top, const char *git_dir);

/* What the user's and the system's config name for all repositories. */
GitRepo *git_repo_read_user(const GitSite *site);

/* Whether a new reading would be the same, by a stat of each file. */
bool git_repo_is_current(const GitRepo *repo);

void git_repo_unref(void *repo);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(GitRepo, git_repo_unref)

/*
 * Whether git at `top`, with that git directory, would take hooks or settings from elsewhere. Such
 * a pair must be neither made nor parted: those files are guarded only while it exists.
 */
bool git_repo_reaches_out(const GitSite *site, const char *top, const char *git_dir);
