/*
 * A changeset as a patch. Git makes it, from two trees in a repository of its own, so no setting or
 * attribute of the workspace is in force, and the workspace need be no repository.
 */
#pragma once

#include "fs/direct.h"
#include "launcher/history/changeset.h"
#include "launcher/store/git.h"

/* The two trees, for the arguments of `git diff`. */
#define PATCH_TREES "refs/heads/before", "refs/heads/after"

typedef struct {
    char *dir; /* of that repository */
    HostGit *git;
    GPtrArray *omitted; /* of char *: sentences on files that are in neither tree */
} Patch;

/*
 * From the files as they were to the files as they are. It covers the workspace, or else the real
 * `paths`, and no file of git's own or of more than `file_limit` bytes.
 */
Patch *patch_new(Changeset *set, Direct *direct, char *const *paths, off_t file_limit,
                 GError **error);
void patch_free(Patch *patch);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Patch, patch_free)

typedef struct {
    char *path, *from;     /* `from` is NULL unless it was renamed */
    gint64 added, removed; /* lines; -1 for a binary file */
} PatchStat;

/* Of PatchStat. */
GArray *patch_stats(const Patch *patch, GError **error);
