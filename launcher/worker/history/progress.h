/* What a review needs beside the log: the commits that runs made, and what is in the private home.
 */
#pragma once

#include "launcher/worker/history/effect.h"

#define PROGRESS_COMMIT_LIMIT 200

/* Of char *, the newest first: the id, a space and the subject. Empty if git cannot tell. */
GPtrArray *progress_commits(const Timeline *timeline, const Playback *playback);

/* The same for those that HEAD has beyond `base`. */
GPtrArray *progress_commits_since(const Timeline *timeline, const char *base);

/*
 * Of char *, sorted, as "~/PATH": the files outside dot directories that have changed since that
 * time in seconds. Programs put them there in the belief that it is the user's home.
 */
GPtrArray *progress_in_home(const Workspace *workspace, gint64 since);
