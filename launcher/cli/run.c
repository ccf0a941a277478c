/* wsfs run */
#include "launcher/cli/run.h"

#include <stdio.h>
#include <unistd.h>

#include "launcher/cli/inside.h"
#include "launcher/cli/reversal.h"
#include "launcher/plan/explanation.h"
#include "launcher/session/session.h"
#include "launcher/store/store.h"
#include "launcher/worker/held_report.h"
#include "policy/base/text.h"

static void warn_of(const Plan *plan)
{
    explanation_warn_of_hidden(plan);
    plan_warn(plan);
}

/* " -w NAME", unless the commands will find the workspace from where the user is. */
static char *workspace_option(const Workspace *workspace)
{
    g_autoptr(Workspace) here = store_resolve(NULL, NULL, STORE_HISTORY, NULL);

    return here && g_str_equal(here->name, workspace->name)
               ? g_strdup("")
               : g_strconcat(" -w ", workspace->name, NULL);
}

static void tell_of_changes(const Workspace *workspace, unsigned run, const char *option)
{
    g_autoptr(Timeline) timeline = timeline_new(workspace, NULL);

    if (!timeline)
        return;

    g_autoptr(Range) range = range_of_runs(timeline, &run, 1);
    ChangeCount count = changeset_count(range->set);
    g_autofree char *changed = reversal_count_text(&count);
    if (range_lacks_run(timeline, run)) {
        text_warn("files changed, and nothing was saved for undo; see `wsfs review%s`", option);
        return;
    }
    if (!changed && range->set->gaps->len == 0)
        return;

    g_autofree char *missing = range->set->gaps->len > 0 ? g_strdup(", and not all is on record")
                               : count.lost > 0
                                   ? g_strdup_printf(", of which %u could not be saved", count.lost)
                                   : g_strdup("");
    text_warn("%s changed%s; see `wsfs diff%s`, or take it back with `wsfs undo%s`",
              changed ? changed : "files", missing, option, option);
}

int run_plan(const Plan *plan, GError **error)
{
    static const int stdio[3] = {STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO};
    bool on_terminal = isatty(STDERR_FILENO);
    gint64 start = g_get_real_time();
    JobExit result;

    if (on_terminal)
        warn_of(plan);
    if (!session_run(plan, (ServerHooks){.keep_fd = -1}, inside_answer, stdio, &result, error))
        return -1;

    /* A program that reads stderr hears nothing from a run that succeeds. */
    g_autofree char *refusals = result.refusals;
    if (on_terminal) {
        g_autofree char *option = workspace_option(plan->workspace);

        fputs(refusals ?: "", stderr);
        tell_of_changes(plan->workspace, result.run, option);
        held_warn(plan->workspace, start, option);
    } else if (result.status != 0) {
        warn_of(plan);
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
    .brief = "Run a command in its own view of the workspace",
    .spec.name = "run",
    .spec.arguments = "[--] [COMMAND...]",
    .spec.summary = "Run a command, or your shell, in its own view of the workspace.",
    .spec.takes = TAKES_WORKSPACE | TAKES_RULES | TAKES_COMMAND,
    .run = run_run,
};
