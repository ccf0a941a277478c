/* `wsfs archive`: retire a workspace, and keep its history. */
#include "launcher/cli/subcommand.h"
#include "launcher/store/catalog.h"
#include "launcher/store/link.h"
#include "launcher/store/task.h"
#include "policy/base/fd.h"

static bool archive(const char *given, const char *directory, GError **error)
{
    StorePaths paths = {0};
    g_autofree char *name =
        store_paths_init(&paths, error) ? task_find_name(&paths, given, directory) : NULL;
    g_auto(Fd) no_runs = -1;
    g_auto(Fd) lock = name ? catalog_lock_idle(&paths, name, "archive", &no_runs, error) : -1;

    if (lock < 0 || !catalog_archive(&paths, name, error))
        return false;

    g_autoptr(Workspace) workspace = catalog_get(&paths, name, NULL);
    if (workspace)
        link_warn_of_venvs(workspace);
    return true;
}

static int run_archive(const Options *options, GError **error)
{
    return archive(options->arguments[0] ?: options->request.workspace, options->request.directory,
                   error)
               ? 0
               : -1;
}

const Subcommand cmd_archive = {
    .brief = "Retire a workspace and remove its link",
    .spec.name = "archive",
    .spec.arguments = "NAME",
    .spec.summary =
        "Remove a workspace's link and refuse runs in it. The project and the history stay.",
    .spec.takes = TAKES_WORKSPACE | TAKES_ONE,
    .run = run_archive,
};
