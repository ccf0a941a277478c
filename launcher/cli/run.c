/* wsfs run */
#include <stdio.h>
#include <unistd.h>

#include "launcher/cli/inside.h"
#include "launcher/session/session.h"

static int run_run(const Options *options, GError **error)
{
    static const int stdio[3] = {STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO};
    g_autoptr(Plan) plan = session_plan(&options->request, PLAN_RUN, options->arguments, error);
    bool on_terminal = isatty(STDERR_FILENO);
    JobExit result;

    if (plan && on_terminal)
        plan_warn(plan);
    if (!plan ||
        !session_run(plan, (ServerHooks){.keep_fd = -1}, inside_answer, stdio, &result, error))
        return -1;

    /* A program that reads stderr hears nothing from a run that succeeds. */
    g_autofree char *refusals = result.refusals;
    if (on_terminal && refusals)
        fputs(refusals, stderr);
    if (!on_terminal && result.status != 0)
        plan_warn(plan);
    return result.status;
}

const Subcommand cmd_run = {
    .brief = "Run a command in its own view of the workspace",
    .spec.name = "run",
    .spec.arguments = "[--] [COMMAND...]",
    .spec.summary = "Run a command, or your shell, in its own view of the workspace.",
    .spec.takes = TAKES_WORKSPACE | TAKES_RULES | TAKES_COMMAND,
    .run = run_run,
};
