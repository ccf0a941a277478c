/* `wsfs review` */
#include "launcher/cli/reversal.h"
#include "launcher/cli/subcommand.h"

static int run_review(const Options *options, GError **error)
{
    return reversal_report(review_work, WORK_READS, options, error);
}

const Subcommand cmd_review = {
    .spec.name = "review",
    .spec.arguments = "[NAME]",
    .spec.summary = "Show the net effect of the last run that changed anything",
    .spec.takes = TAKES_WORKSPACE | TAKES_NAME | TAKES_JSON,
    .spec.own = {{"all", 0, NULL, "Cover a task's whole work, or every run that is kept"},
                 {"full", 0, NULL, "Do not fold large directories or cut lists short"}},
    .run = run_review,
};
