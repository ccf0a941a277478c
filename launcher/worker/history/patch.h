/*
 * What chosen steps did, as a patch. Git makes it, from two trees in a repository of its own, so no
 * setting or attribute of the workspace is in force, and the workspace need be no repository.
 */
#pragma once

#include <json.h>

#include "launcher/store/git.h"
#include "launcher/worker/history/disk.h"
#include "launcher/worker/history/timeline.h"

typedef struct {
    const Timeline *timeline;
    const Disk *disk;
    char *const *names; /* real paths; with NULL the workspace, but for what tools make again */
    bool as_left;       /* up to the files as the steps left them, not as they are now */
    bool only_counts;   /* binary and very large files are then not read */
} PatchRequest;

typedef struct {
    HostGit *git;
    GStrv range;          /* the last arguments of `git diff`: two trees, and maybe paths */
    GPtrArray *omitted;   /* of char *: sentences on what is in neither tree */
    GPtrArray *uncounted; /* of char *: the paths that `only_counts` has spared */
} Patch;

/* It surveys and plans the tree. The repository is made in the worker's TMPDIR. */
Patch *patch_new(Tree *tree, const PatchRequest *request, GError **error);
/* The caller sets `git` and `range`. */
Patch *patch_new_empty(void);
void patch_free(Patch *patch);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Patch, patch_free)

typedef struct {
    char *path, *from;     /* `from` is NULL unless it was renamed */
    gint64 added, removed; /* lines; -1 if they are not counted */
} PatchStat;

/* Of PatchStat. */
GArray *patch_stats(const Patch *patch, GError **error);

/* `stats` may be NULL. */
json_object *patch_stats_json(const GArray *stats);
