/* `wsfs show` */
#include "launcher/cli/reversal.h"
#include "launcher/cli/subcommand.h"

static int run_show(const Options *options, GError **error)
{
    return reversal_report(show_work, WORK_READS, options, error);
}

const Subcommand cmd_show = {
    .spec.name = "show",
    .spec.arguments = "VERSION",
    .spec.summary = "Print a saved version of a file",
    .spec.details = "`wsfs history PATH` and `wsfs undo` give the versions' ids.",
    .spec.takes = TAKES_WORKSPACE | TAKES_ONE,
    .run = run_show,
};
