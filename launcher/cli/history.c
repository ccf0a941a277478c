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
    .spec.name = "history",
    .spec.arguments = "[NAME] [--] [PATH...]",
    .spec.summary = "List the steps that changed anything, or a path or ref",
    .spec.takes = TAKES_WORKSPACE | TAKES_NAME_OR_PATH | TAKES_JSON | TAKES_MANY,
    .spec.own = {{"free", 0, NULL, "Delete the saved versions of all finished runs"},
                 {"names", 0, NULL, "Print only what --to takes, for completion"}},
    .run = run_history,
};
