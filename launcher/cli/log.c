/* `wsfs log`: what was refused, run by run. */
#include <unistd.h>

#include "launcher/cli/subcommand.h"
#include "launcher/common/output.h"
#include "launcher/delegate/worker_process.h"
#include "launcher/store/store.h"
#include "launcher/worker/jobs.h"

/* A worker can only be given a directory that exists. NULL if no run would make this one. */
static Workspace *await_workspace(const Options *options)
{
    Workspace *workspace =
        store_resolve(options->request.workspace, options->request.directory, STORE_PREVIEW, NULL);

    while (workspace && access(workspace->dir, F_OK) < 0 && output_pause())
        continue;
    return workspace;
}

static int run_log(const Options *options, GError **error)
{
    bool follow = options_flag(options, "follow");

    /* A follower may be started before the project's first run. */
    g_autoptr(GError) cause = NULL;
    g_autoptr(Workspace) workspace = store_resolve(
        options->request.workspace, options->request.directory, STORE_HISTORY, &cause);
    if (!workspace && follow)
        workspace = await_workspace(options);
    if (!workspace) {
        g_propagate_error(error, g_steal_pointer(&cause));
        return -1;
    }

    const Work work = {log_work, WORK_READS, workspace, .options = options};
    return worker_run(&work, NULL, error);
}

static int answer_log(const Asker *asker, G_GNUC_UNUSED const Request *request,
                      const Options *options, GError **error)
{
    const Plan *plan = asker->plan;
    const Work work = {log_work, WORK_READS,         plan->workspace,
                       plan,     .options = options, .data = &asker->number};

    return log_work(&work, error);
}

const Subcommand cmd_log = {
    .spec.name = "log",
    .spec.arguments = "[NAME]",
    .spec.summary = "List what runs were refused",
    .spec.takes = TAKES_WORKSPACE | TAKES_NAME | TAKES_JSON,
    .spec.own = {{"follow", 'f', NULL, "Keep printing, across runs"}},
    .run = run_log,
    .answer = answer_log,
};
