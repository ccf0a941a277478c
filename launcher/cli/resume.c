/* `wsfs resume`: a task's command again, with its options. */
#include "launcher/cli/resume.h"

#include "launcher/cli/inside.h"
#include "launcher/cli/run.h"
#include "launcher/cli/subcommand.h"
#include "launcher/common/output.h"
#include "launcher/store/store.h"
#include "launcher/task/setup.h"
#include "policy/base/text.h"

int resume_task(const PlanRequest *request, char *const *more, bool skips_setup, bool as_json,
                GError **error)
{
    g_autoptr(Workspace) workspace =
        store_resolve(request->workspace, request->directory, STORE_PREVIEW, error);
    g_autoptr(Task) task = NULL;

    if (!workspace || !task_read(workspace, &task, error))
        return -1;
    if (!task) {
        text_fail(error, "resume %s: it is no task; use `wsfs run -w %s`", workspace->name,
                  workspace->name);
        return -1;
    }

    g_auto(GStrv) command =
        program_join((const char *const *)task->command, (const char *const *)more);
    if (task->needs_setup && !setup_run(request, task, skips_setup, inside_answer, error))
        return -1;
    if (!*command) {
        output_workspace(workspace, as_json);
        return 0;
    }

    g_autoptr(Plan) plan = session_plan(request, PLAN_RUN, command, error);
    return plan ? run_plan(plan, error) : -1;
}

static int run_resume(const Options *options, GError **error)
{
    return resume_task(&options->request, options->arguments, options_flag(options, "no-setup"),
                       options->json, error);
}

const Subcommand cmd_resume = {
    .spec.name = "resume",
    .spec.arguments = "[NAME] [-- ARGUMENT...]",
    .spec.summary = "Run a task's command again, with its options",
    .spec.details = "It finishes the set-up first. Further arguments go to the command.",
    .spec.takes =
        TAKES_WORKSPACE | TAKES_NAME | TAKES_POLICY | TAKES_PROFILE | TAKES_JSON | TAKES_MANY,
    .spec.verbs = VERBS_OF_RUN | VERB_BIT(RULE_SETUP),
    .spec.own = {{"no-setup", 0, NULL, "Give up a set-up that has failed"}},
    .run = run_resume,
};
