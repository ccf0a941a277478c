/* `wsfs new`: a branch, a worktree and a workspace for a task, and then a run there. */
#include "launcher/cli/run.h"
#include "launcher/cli/subcommand.h"
#include "launcher/common/output.h"
#include "launcher/task/new_task.h"
#include "policy/base/text.h"

static bool check_usage(const Options *options, GError **error)
{
    if (!options->arguments[0])
        return text_fail(error, "new: NAME is missing; see 'wsfs new --help'");
    return !options->json || !options->arguments[1] ||
           text_fail(error, "new: with a command there is no report; leave out --json");
}

static int run_new(const Options *options, GError **error)
{
    char *const *command = options->arguments + 1;
    g_autoptr(Plan) plan =
        check_usage(options, error)
            ? new_task_make(options->arguments[0], options_value(options, "from"),
                            &options->request, command, error)
            : NULL;

    if (!plan)
        return -1;
    if (*command)
        return run_plan(plan, error);
    output_workspace(plan->workspace, options->json);
    return 0;
}

const Subcommand cmd_new = {
    .brief = "Start a task in a branch, worktree and workspace of its own",
    .spec.name = "new",
    .spec.arguments = "NAME [-- COMMAND...]",
    .spec.summary =
        "Make a branch, a worktree and a workspace. Run the command there, or print the link.",
    .spec.takes = TAKES_DIRECTORY | TAKES_RULES | TAKES_JSON | TAKES_MANY,
    .spec.own = {{"from", 0, "REF", "Start the branch there, not at HEAD"}},
    .run = run_new,
};
