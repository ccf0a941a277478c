/* What runs left behind, sorted into what needs a look, the rest, and git's own bookkeeping. */
#pragma once

#include "fs/record/notable.h"
#include "launcher/worker/history/effect.h"

typedef struct {
    EffectKind kind;
    char *path, *from; /* relative to the project where they lie in it */
    mode_t mode;
    bool edited;
    size_t rebuilt;     /* the length of the directory in `path` that a tool makes again, or 0 */
    const char *detail; /* what the policy has said of its content, or NULL */
    const Notable *notable; /* or NULL */
} ReviewItem;

typedef struct {
    Timeline *timeline;
    Playback *playback;
    GPtrArray *runs;   /* of HistoryRun, oldest first */
    bool has_earlier;  /* runs before these made changes too */
    GPtrArray *pushes; /* of HistoryBrokered */
    GArray *items;     /* of ReviewItem, in the order of effect_list() */
    GPtrArray *native; /* of char *: paths whose changes were not recorded */
    GPtrArray *gaps;   /* of char *: sentences on what else is missing */

    /* These are not among the items. */
    unsigned git_files; /* routine changes in git directories */
    unsigned bytecode;  /* files in __pycache__ that were written */

    unsigned uncommitted; /* files of a task, in a review of all */
    GPtrArray *commits;   /* see progress.h */
    GPtrArray *home;      /* likewise */
    GArray *stats; /* of PatchStat, the largest first; NULL if git or the project is missing */
} Review;

/* Of every run that is kept; or else of the last that did work which stands, and those since. */
Review *review_new(const Workspace *workspace, bool all, GError **error);
void review_free(Review *review);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Review, review_free)
