/* What runs left behind, sorted into what needs a look, the rest, and git's own bookkeeping. */
#pragma once

#include "fs/record/notable.h"
#include "launcher/history/effect.h"
#include "launcher/history/range.h"

typedef struct {
    EffectEntry *entry;     /* its paths are relative to the project where they lie in it */
    const Notable *notable; /* or NULL */
} ReviewItem;

typedef struct {
    Timeline *timeline;
    Range *range; /* what is saved of the runs, and still stands */
    bool is_all;
    GPtrArray *runs;    /* of HistoryRun, oldest first */
    bool has_earlier;   /* runs before these made changes too */
    GArray *items;      /* of ReviewItem, in the order of effect_entries() */
    unsigned git_files; /* routine changes in git directories, which are not among the items */
    GPtrArray *native;  /* of char *: paths whose changes were not recorded */
    GPtrArray *gaps;    /* of char *: sentences on what else is missing */
    GPtrArray *entries; /* backs the items */
} Review;

/* Of every run that is kept; or else of the last whose changes stand, and those beside it. */
Review *review_new(const Workspace *workspace, bool all, GError **error);
void review_free(Review *review);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Review, review_free)
