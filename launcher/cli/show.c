/* `wsfs show` */
#include "launcher/cli/reversal.h"
#include "launcher/cli/subcommand.h"

static int run_show(const Options *options, GError **error)
{
    return reversal_report(show_work, WORK_READS, options, error);
}

const Subcommand cmd_show = {
    .brief = "Print a saved version of a file",
    .spec.name = "show",
    .spec.arguments = "VERSION",
    .spec.summary =
        "Print a saved version, by the id that `wsfs undo` or `wsfs history PATH` gives.",
    .spec.takes = TAKES_WORKSPACE | TAKES_ONE,
    .run = run_show,
};
