/*
 * Git may switch branches and add remotes in any run, and `git-remote` goes by both. So a branch or
 * URL that is new since a run started gets a mark: an empty file in the store, which stays until
 * the user removes it.
 *
 * A run keeps a baseline there: what it found at its start. It is compared with the repository when
 * that run ends and whenever another starts, and is removed only once its marks are made.
 */
#pragma once

#include "launcher/plan/plan.h"

/* Each returns the path of the mark, or NULL if there is none. */
char *marks_find_branch(const Plan *plan, const char *ref);
char *marks_find_url(const Plan *plan, const char *remote, const char *url);

typedef struct Marker Marker;

/* Around a run that has a repository. The run must not start if the first fails. */
Marker *marks_begin(const Plan *plan, GError **error);
void marks_end(Marker *marker);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Marker, marks_end)
