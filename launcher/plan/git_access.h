/* The rules `sign` and `git-remote`: what a run may ask git on the host for, and how it asks. */
#pragma once

#include "launcher/plan/plan.h"

/* The names under which git inside starts wsfs. */
#define GIT_ACCESS_SIGNER "wsfs-sign"
#define GIT_ACCESS_HELPER "git-remote-wsfs"

/* Sets `signs`, `remotes` and `branches`. It needs the policy, and runs git only for a remote. */
bool git_access_plan(Plan *plan, GError **error);

/* Whether the user has said that a push may move this branch: by a rule, or by `wsfs new`. */
bool git_access_may_move(const Plan *plan, const char *remote, const char *branch);

/*
 * What the run must not be able to write, since the host would obey it: the user's settings, and a
 * remote that is a local path. `wsfs allow` can change the answers, so each request asks again.
 */
bool git_access_check_settings(const Plan *plan, GError **error);
bool git_access_is_writable(const Plan *plan, const char *url);

/* Whether the run can write `path`, or a symlink on the way to it from `base`. */
bool git_access_is_in_reach(const Plan *plan, const char *base, const char *path);

void git_access_want_mounts(const Plan *plan, GPtrArray *wanted);

/* Keys and values, alternating, for git inside. */
GStrv git_access_config(const Plan *plan);
