/* `wsfs redo` */
#include "launcher/cli/reversal.h"
#include "launcher/cli/subcommand.h"

static int run_redo(const Options *options, GError **error)
{
    g_auto(Subject) subject;

    if (!subject_open(&subject, options, true, error) ||
        !(subject.range = range_redo(subject.timeline, error)))
        return -1;
    return reversal_run(&subject, REVERSAL_REDO, false, false, options->json, error);
}

const Subcommand cmd_redo = {
    .brief = "Reverse the last undo",
    .spec.name = "redo",
    .spec.summary = "Reverse the last undo. Again, and it reverses the one before.",
    .spec.takes = TAKES_WORKSPACE | TAKES_JSON,
    .run = run_redo,
};
