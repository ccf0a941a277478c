/* `wsfs history` */
#include "launcher/cli/reversal.h"
#include "launcher/cli/subcommand.h"
#include "policy/base/text.h"

static int run_history(const Options *options, GError **error)
{
    bool frees = options_flag(options, "free");

    if (frees && *options->arguments) {
        text_fail(error, "history --free: it frees all saved versions, and takes no path");
        return -1;
    }
    return reversal_report(history_work, frees ? WORK_TIDIES : WORK_READS, options, error);
}

const Subcommand cmd_history = {
    .brief = "List the runs, their commands and the checkpoints",
    .spec.name = "history",
    .spec.arguments = "[PATH...]",
    .spec.summary = "List the steps that changed anything, or that changed a PATH or ref.",
    .spec.takes = TAKES_WORKSPACE | TAKES_JSON | TAKES_MANY,
    .spec.own = {{"free", 0, NULL, "Delete the saved versions of all finished runs"},
                 {"names", 0, NULL, "Print only what --to takes, for completion"}},
    .run = run_history,
};
