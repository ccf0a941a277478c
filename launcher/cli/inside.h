/* What a sandbox can ask of wsfs: both ends of it. */
#pragma once

#include "launcher/cli/subcommand.h"

/* Inside: fails for a subcommand that only the host can carry out. */
bool inside_can_ask(const Subcommand *command, GError **error);

/* Inside: has the supervisor carry out the subcommand, whose name and arguments are `argv`. */
int inside_ask(const Subcommand *command, const Options *options, char **argv, GError **error);

/* Outside: the RequestHandler of every run. */
int inside_answer(const Asker *asker, const Request *request, GError **error);
