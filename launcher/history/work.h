/* What runs did in git's terms, and what they left in the private home: the first part of a review.
 */
#pragma once

#include "launcher/history/changeset.h"

#define WORK_COMMIT_LIMIT 200

/* Of char *, the newest first: the id, a space and the subject. Empty if git cannot tell. */
GPtrArray *work_commits(const Changeset *set);

#define WORK_HOME_LIMIT 20000U

/*
 * Of char *, sorted, as "~/PATH": the files outside dot directories that have changed since that
 * time in seconds. Programs put them there in the belief that it is the user's home.
 */
GPtrArray *work_in_home(const Workspace *workspace, gint64 since);
