/* What the handlers share that use the user's keys for a run, by starting git, ssh or gpg. */
#pragma once

#include "launcher/store/git.h"
#include "launcher/supervisor/requests.h"

/* The host's git, if no program that it would start is the run's to write. Narrows our PATH. */
HostGit *broker_begin(const Plan *plan, GError **error);

/* What the run sends on stdin. */
GBytes *broker_read_input(size_t limit, GError **error);

/*
 * As program_run(), but in the root directory, so that no relative name in the user's settings
 * leads into the workspace. The program's complaints go to the run.
 */
int broker_run(const Program *program, const char *const *arguments, GBytes *input, GBytes **output,
               GError **error);

/* Put a line in the run's log: something that was done for it, or that `verb` does not allow. */
bool broker_log_done(const Asker *asker, const char *op, const char *subject, const char *detail,
                     GError **error);
void broker_log_refusal(const Asker *asker, const char *op, const char *subject, RuleVerb verb,
                        const char *why);
