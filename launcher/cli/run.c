/* wsfs run */
#include "launcher/cli/run.h"

#include <stdio.h>
#include <unistd.h>

#include "launcher/cli/inside.h"
#include "launcher/cli/reversal.h"
#include "launcher/delegate/worker_process.h"
#include "launcher/supervisor/session.h"
#include "policy/base/text.h"

static void tell_of_changes(const Workspace *workspace, unsigned run, gint64 start)
{
    g_autofree char *option = reversal_workspace_option(workspace);
    const HistoryJob job = {option, .run = run, .start = start};
    g_autoptr(GError) error = NULL;

    if (worker_run(&(Work){summary_work, WORK_READS, workspace, .data = &job}, NULL, &error) < 0)
        text_warn("%s", error->message);
}

int run_plan(const Plan *plan, GError **error)
{
    static const int stdio[3] = {STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO};
    bool on_terminal = isatty(STDERR_FILENO);
    gint64 start = g_get_real_time();
    JobExit result;

    if (on_terminal)
        plan_warn(plan);
    if (!session_run(plan, (ServerHooks){.keep_fd = -1}, inside_answer, stdio, &result, error))
        return -1;

    /* A program that reads stderr hears nothing from a run that succeeds. */
    g_autofree char *refusals = result.refusals;
    if (on_terminal) {
        fputs(refusals ?: "", stderr);
        tell_of_changes(plan->workspace, result.run, start);
    } else if (result.status != 0) {
        plan_warn(plan);
        if (result.refused_namespace)
            text_warn("refused a user namespace; allow it with --nested");
    }
    return result.status;
}

static int run_run(const Options *options, GError **error)
{
    /* It goes with the process: freeing thousands of rules one by one would slow every run. */
    static Plan *volatile plan;

    plan = session_plan(&options->request, PLAN_RUN, options->arguments, error);
    return plan ? run_plan(plan, error) : -1;
}

const Subcommand cmd_run = {
    .spec.name = "run",
    .spec.arguments = "[--] [COMMAND...]",
    .spec.summary = "Run a command, or your shell, in a sandbox",
    .spec.details = "The first word of the command ends the options.\n"
                    "\n"
                    "  wsfs run -- claude\n"
                    "  wsfs run --hide .env --net none -- npm test\n"
                    "  wsfs run -w fix-login --ro ~/datasets --forward 5432",
    .spec.takes = TAKES_WORKSPACE | TAKES_POLICY | TAKES_PROFILE | TAKES_COMMAND,
    .spec.verbs = VERBS_OF_RUN,
    .run = run_run,
};
