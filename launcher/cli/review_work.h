/* The part of `wsfs review` that tells of the work: commits, refs, lines, and the private home. */
#pragma once

#include <json.h>

#include "launcher/history/review.h"

typedef struct {
    const Review *review;
    GPtrArray *commits; /* see work_commits() */
    GArray *stats;      /* of PatchStat; NULL if git or the project is missing */
    GPtrArray *home;    /* see work_in_home() */
} ReviewWork;

ReviewWork review_work_find(const Review *review);
void review_work_clear(ReviewWork *work);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(ReviewWork, review_work_clear)

void review_work_print(const ReviewWork *work, bool full);
void review_work_print_home(const ReviewWork *work, bool full);
void review_work_add_json(const ReviewWork *work, json_object *report);
