/* `wsfs redo` */
#include "launcher/cli/reversal.h"
#include "launcher/cli/subcommand.h"

static int run_redo(const Options *options, GError **error)
{
    return reversal_undo(redo_choose_work, false, options, error);
}

const Subcommand cmd_redo = {
    .spec.name = "redo",
    .spec.arguments = "[NAME]",
    .spec.summary = "Reverse the last undo",
    .spec.details = "Again, and it reverses the one before.",
    .spec.takes = TAKES_WORKSPACE | TAKES_NAME | TAKES_JSON,
    .spec.verbs = REVERSAL_VERBS,
    .run = run_redo,
};
