/* What the handlers share that start programs on the host for a run: git, ssh and gpg. */
#pragma once

#include "launcher/session/requests.h"
#include "launcher/store/git.h"

/* Takes what the run can write out of this process's PATH, and returns the host's git. */
HostGit *errand_begin(const Asker *asker, GError **error);

/* What the asker sends on stdin. */
GBytes *errand_read(size_t limit, GError **error);

/*
 * Starts the program in the root directory, so that no relative name in the user's settings leads
 * into the workspace, and passes its complaints on. With `git`, `words` are git's arguments.
 * Returns the exit status, or -1. `input` may be NULL.
 */
int errand_run(const Asker *asker, const HostGit *git, const char *const *words, GBytes *input,
               GBytes **output, GError **error);

/* Puts a line in the run's log: something that was done for it, or that `verb` does not allow. */
bool errand_log(const Asker *asker, const char *op, const char *subject, const char *detail,
                GError **error);
void errand_log_refusal(const Asker *asker, const char *op, const char *subject, RuleVerb verb,
                        const char *detail);
