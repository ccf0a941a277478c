/* `wsfs new`: a branch, a worktree and a workspace for a task, and then a run there. */
#include "launcher/cli/inside.h"
#include "launcher/cli/resume.h"
#include "launcher/cli/subcommand.h"
#include "launcher/task/new_task.h"
#include "policy/base/text.h"

static bool check_usage(const Options *options, GError **error)
{
    if (!options->arguments[0])
        return text_fail(error, "new: BRANCH is missing; see 'wsfs new --help'");
    return !options->json || !options->arguments[1] ||
           text_fail(error, "new: with a command there is no report; leave out --json");
}

static int run_new(const Options *options, GError **error)
{
    g_autoptr(Workspace) workspace =
        check_usage(options, error)
            ? new_task_make(options->arguments[0], options_value(options, "from"),
                            &options->request, options->arguments + 1, inside_answer, error)
            : NULL;

    if (!workspace)
        return -1;

    /* The task has the options now. */
    g_autoptr(GPtrArray) no_rules = g_ptr_array_new();
    const PlanRequest request = {(char *)workspace->project, options->arguments[0],
                                 .rules = no_rules};
    return resume_task(&request, (char *[]){NULL}, false, options->json, error);
}

const Subcommand cmd_new = {
    .spec.name = "new",
    .spec.arguments = "BRANCH [-- COMMAND...]",
    .spec.summary = "Start a task in a branch, worktree and workspace of its own",
    .spec.details = "It sets them up, and runs the command there or prints the link.\n"
                    "\n"
                    "  wsfs new fix-login -- claude\n"
                    "  wsfs new docs --from origin/main --setup 'npm ci'",
    .spec.takes = TAKES_DIRECTORY | TAKES_POLICY | TAKES_PROFILE | TAKES_JSON | TAKES_MANY,
    .spec.verbs = VERBS_OF_NEW,
    .spec.own = {{"from", 0, "REF", "Start the branch there, not at HEAD"}},
    .run = run_new,
};
