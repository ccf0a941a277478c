/* wsfs run */
#include "launcher/cli/run.h"

#include <stdio.h>
#include <unistd.h>

#include "launcher/cli/inside.h"
#include "launcher/plan/explanation.h"
#include "launcher/session/session.h"
#include "policy/base/text.h"

static void warn_of(const Plan *plan)
{
    explanation_warn_of_hidden(plan);
    plan_warn(plan);
}

int run_plan(const Plan *plan, GError **error)
{
    static const int stdio[3] = {STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO};
    bool on_terminal = isatty(STDERR_FILENO);
    JobExit result;

    if (on_terminal)
        warn_of(plan);
    if (!session_run(plan, (ServerHooks){.keep_fd = -1}, inside_answer, stdio, &result, error))
        return -1;

    /* A program that reads stderr hears nothing from a run that succeeds. */
    g_autofree char *refusals = result.refusals;
    if (on_terminal && refusals)
        fputs(refusals, stderr);
    if (!on_terminal && result.status != 0)
        warn_of(plan);
    if (!on_terminal && result.status != 0 && result.refused_namespace)
        text_warn("refused a user namespace; allow it with --nested");
    return result.status;
}

static int run_run(const Options *options, GError **error)
{
    g_autoptr(Plan) plan = session_plan(&options->request, PLAN_RUN, options->arguments, error);

    return plan ? run_plan(plan, error) : -1;
}

const Subcommand cmd_run = {
    .brief = "Run a command in its own view of the workspace",
    .spec.name = "run",
    .spec.arguments = "[--] [COMMAND...]",
    .spec.summary = "Run a command, or your shell, in its own view of the workspace.",
    .spec.takes = TAKES_WORKSPACE | TAKES_RULES | TAKES_COMMAND,
    .run = run_run,
};
