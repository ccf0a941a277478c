/* `wsfs diff` */
#include "launcher/cli/reversal.h"
#include "launcher/cli/subcommand.h"

const Subcommand cmd_diff = {
    .spec.name = "diff",
    .spec.arguments = "[NAME] [--] [PATH...]",
    .spec.summary = "Show what the last run changed, as a patch for `git apply`",
    .spec.takes = TAKES_WORKSPACE | TAKES_NAME_OR_PATH | TAKES_JSON | TAKES_MANY,
    .spec.verbs = REVERSAL_VERBS,
    .spec.own = {{"step", 0, "STEP", "Show this step or run alone"},
                 {"to", 0, "STEP", "Show all since this step or checkpoint"},
                 {"all", 0, NULL, "Cover a task's whole work, or every run that is kept"},
                 {"stat", 0, NULL, "Only count the lines"}},
    .run = reversal_diff,
};
