/* `wsfs discard`: drop held changes. */
#include "launcher/cli/subcommand.h"
#include "launcher/session/worker_process.h"
#include "launcher/store/store.h"
#include "launcher/worker/jobs.h"

static int run_discard(const Options *options, GError **error)
{
    g_autoptr(Workspace) workspace =
        store_resolve(options->request.workspace, options->request.directory, STORE_HISTORY, error);
    const Work work = {discard_work, WORK_TIDIES, workspace, .options = options};

    return workspace ? worker_run(&work, NULL, error) : -1;
}

const Subcommand cmd_discard = {
    .brief = "Drop held changes",
    .spec.name = "discard",
    .spec.arguments = "(--all | PATH...)",
    .spec.summary = "Drop held changes, so that runs see the host's files again.",
    .spec.takes = TAKES_WORKSPACE | TAKES_JSON | TAKES_MANY,
    .spec.own = {{"all", 0, NULL, "Discard all that is held"}},
    .run = run_discard,
};
