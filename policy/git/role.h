/*
 * What a path is to git, by its name alone. Names cannot go stale, so the guards built on this hold
 * for files that do not exist yet and in any race. Only with `worktrees` is the disk asked, for
 * the owner of an entry.
 */
#pragma once

#include "policy/git/names.h"
#include "policy/git/owned.h"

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

/* Whether the last component is `name`. Case is ignored, as the filesystem may ignore it. */
bool git_is_named(const char *path, const char *name);
