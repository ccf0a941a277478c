/*
 * What a path is to git, by its name alone. Names cannot go stale, so the guards built on this hold
 * for files that do not exist yet and in any race. Only with `worktrees` is the disk asked, for
 * the owner of an entry.
 */
#pragma once

#include "policy/git/owned.h"
#include "policy/rules/types.h"

/* Where the sandbox is. Paths are real. */
typedef struct {
    char *workspace;
    char *link; /* where the workspace is as well, or NULL */
    char *home;
    char *git_dir; /* both NULL for a plain directory */
    char *common_dir;
    GStrv alternates;
    GSList *native;   /* of char *: the plain binds, unless `nested-repos` is lifted */
    GitOwned *owned;  /* NULL without the rule `worktrees` */
    bool starts_real; /* the command starts at the real path, not at the link */
    bool nested;      /* the command may start sandboxes of its own */
    GuardSet lifted;
    bool sealed; /* git must find no repository: `wsfs check` */
} GitSite;

typedef enum {
    GIT_OUTSIDE, /* not in a git directory */
    GIT_DATA,    /* objects, refs and all else that git only reads as data */
    GIT_DIR,
    GIT_FRAME, /* a directory that guarded names, or the repository's validity, depend on */
    GIT_HEAD,
    GIT_CONFIG,
    GIT_CONFIG_OR_REF, /* below modules/, a branch called "config" cannot be told from a config */
    GIT_CONFIG_LOCK,
    GIT_INDEX, /* or the shared part of a split one */
    GIT_INDEX_OR_REF,
    GIT_INDEX_DRAFT, /* where git writes an index that it then renames, or reads again */
    GIT_LOCK_TOKEN,  /* a second name of a lock, through which nothing can be changed */
    GIT_ALTERNATES,  /* or its lock */
    GIT_FILE,        /* a `.git` that is no directory */
    GIT_POINTER,     /* any other file that makes git look elsewhere */
    GIT_RERERE,      /* MERGE_RR or its lock: paths that git opens unchecked */
    GIT_GC_PID,
    GIT_SETTING,   /* a setting that is a file of its own */
    GIT_MIGRATION, /* of the refs to another format */
    GIT_HOOK,
    GIT_SAMPLE,
    GIT_FOREIGN, /* the state of another worktree, or the registration of any */
    /* With the rule `worktrees`: */
    GIT_ENTRIES,       /* worktrees/, or a name in it that is not this workspace's */
    GIT_ENTRY,         /* one that is */
    GIT_ENTRY_POINTER, /* its `gitdir` or `commondir` */
} GitRole;

typedef struct {
    const char *path;
    GitRole role;
    PolicyCache cache;
    bool own;         /* of the workspace's repository, not of a submodule or a nested one */
    bool made;        /* in an entry of worktrees/ that this workspace has made */
    bool in_module;   /* below modules/ */
    const char *rest; /* the end of the path, below the outermost git directory; or NULL */
} GitPath;

GitPath git_path_find(const GitSite *site, const char *path, bool is_dir);

/* The same where `rest`, the end of `path`, lies below a nested git directory of any name. */
GitPath git_path_within(const char *path, const char *rest, bool is_dir);

/* The outermost git directory around it. */
char *git_path_git_dir(const GitPath *at);

/* Whether it is out of sight because git, started in a sealed workspace, would find it. */
bool git_path_is_sealed(const GitSite *site, const GitPath *at);

/* For DIR/worktrees/ID/NAME, NAME; "" for the entry itself; else NULL. */
const char *git_path_in_entry(const GitPath *at);

/* The path of that entry, or NULL. */
char *git_path_entry(const GitPath *at);

/* The names of the hooks that git runs, ending with NULL. */
extern const char *const git_hook_names[];

/* Whether the last component is `name`. Case is ignored, as the filesystem may ignore it. */
bool git_is_named(const char *path, const char *name);
