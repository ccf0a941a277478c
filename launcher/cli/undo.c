/* `wsfs undo` */
#include "launcher/cli/reversal.h"
#include "launcher/cli/subcommand.h"

static int run_undo(const Options *options, GError **error)
{
    return reversal_undo(undo_choose_work, options_flag(options, "dry-run"), options, error);
}

const Subcommand cmd_undo = {
    .spec.name = "undo",
    .spec.arguments = "[PATH...]",
    .spec.summary = "Take back a run, a command, or a change to a file",
    .spec.details = "By default that is the last run that changed anything, or the latest change\n"
                    "to each path or ref.",
    .spec.takes = TAKES_WORKSPACE | TAKES_JSON | TAKES_MANY,
    .spec.verbs = REVERSAL_VERBS,
    .spec.own = {{"step", 0, "STEP", "Take back this step or run alone"},
                 {"to", 0, "STEP", "Take back all since this step or checkpoint"},
                 {"dry-run", 'n', NULL, "Only say what would be done"},
                 {"force", 0, NULL,
                  "Where what others changed cannot be merged, take that back too"}},
    .run = run_undo,
};
