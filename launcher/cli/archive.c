/* `wsfs archive`: retire a workspace, and keep its history. */
#include "launcher/cli/subcommand.h"
#include "launcher/store/catalog.h"
#include "launcher/store/link.h"
#include "launcher/store/task.h"
#include "policy/base/fd.h"

static int run_archive(const Options *options, GError **error)
{
    const PlanRequest *request = &options->request;
    StorePaths paths = {0};

    if (!store_paths_init(&paths, error))
        return -1;

    g_autofree char *name = task_find_name(&paths, request->workspace, request->directory);
    g_auto(Fd) no_runs = -1;
    g_auto(Fd) lock = catalog_lock_idle(&paths, name, "archive", &no_runs, error);
    if (lock < 0 || !catalog_archive(&paths, name, error))
        return -1;

    g_autoptr(Workspace) workspace = catalog_get(&paths, name, NULL);
    if (workspace)
        link_warn_of_venvs(workspace);
    return 0;
}

const Subcommand cmd_archive = {
    .spec.name = "archive",
    .spec.arguments = "NAME",
    .spec.summary = "Retire a workspace and remove its link",
    .spec.details = "Runs in it are refused from then on. The project and the history stay.",
    .spec.takes = TAKES_WORKSPACE | TAKES_NAME | NEEDS_NAME,
    .run = run_archive,
};
