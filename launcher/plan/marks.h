/*
 * Git may switch branches and add remotes in any run, and `git-remote` goes by both. So each branch
 * that a run switches to, and each URL that it adds, leaves a mark: an empty file in the store,
 * which stays until the user removes it.
 */
#pragma once

#include "fs/core/event.h"
#include "launcher/plan/plan.h"

/* The full name of the branch that the checkout is on; or NULL. */
char *marks_current_branch(const GitLayout *git);

/* Each returns the path of the mark, or NULL if there is none. */
char *marks_find_branch(const Plan *plan, const char *ref);
char *marks_find_url(const Plan *plan, const char *remote, const char *url);

typedef struct {
    const GitLayout *git;
    int dir;          /* the server has to be able to write there */
    char *branch;     /* at the start */
    GHashTable *urls; /* likewise */
} Marker;

/* For a plan with a repository. */
Marker *marks_begin(const Plan *plan, GError **error);
void marks_end(Marker *marker);

/* May be called from many threads. */
void marks_observe(const Marker *marker, const FsEvent *event);
