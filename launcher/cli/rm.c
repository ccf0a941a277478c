/* `wsfs rm`: remove a workspace, and what `wsfs new` made for it. */
#include "launcher/cli/subcommand.h"
#include "launcher/task/removal.h"

static int run_rm(const Options *options, GError **error)
{
    StorePaths paths;

    return store_paths_init(&paths, error) && removal_remove(&paths, options->arguments[0],
                                                             options_flag(options, "force"), error)
               ? 0
               : -1;
}

const Subcommand cmd_rm = {
    .brief = "Remove a workspace, and the worktree and branch of a task",
    .spec.name = "rm",
    .spec.arguments = "NAME",
    .spec.summary =
        "Remove a workspace with its home and history, and what 'wsfs new' made for it.",
    .spec.takes = TAKES_ONE,
    .spec.own = {{"force", 'f', NULL, "Even if work would be lost"}},
    .run = run_rm,
};
