/* `wsfs archive`: retire a workspace, and keep its history. */
#include "launcher/cli/subcommand.h"
#include "launcher/store/catalog.h"
#include "launcher/store/link.h"
#include "launcher/store/live.h"
#include "policy/base/fd.h"
#include "policy/base/text.h"

static bool archive(const char *name, GError **error)
{
    StorePaths paths = {0};
    g_autoptr(GError) cause = NULL;

    if (!catalog_check_name(name, error) || !store_paths_init(&paths, error) ||
        !store_check(&paths, error))
        return false;

    g_autofree char *dir = workspace_dir(&paths, name);
    if (access(dir, F_OK) < 0 && errno == ENOENT)
        return text_fail(error, "archive workspace %s: there is none of that name; see `wsfs list`",
                         name);

    g_auto(Fd) lock = store_lock(&paths, error);
    if (lock < 0)
        return false;

    g_auto(Fd) no_runs = live_exclude(dir, &cause);
    if (g_error_matches(cause, WSFS_ERROR, EAGAIN))
        return text_fail(error, "archive workspace %s: it is running; end its runs first", name);
    if (no_runs < 0)
        return text_fail(error, "%s", cause->message);
    if (!catalog_archive(&paths, name, error))
        return false;

    g_autoptr(Workspace) workspace = catalog_get(&paths, name, NULL);
    if (workspace)
        link_warn_of_venvs(workspace);
    return true;
}

static int run_archive(const Options *options, GError **error)
{
    return archive(options->arguments[0], error) ? 0 : -1;
}

const Subcommand cmd_archive = {
    .brief = "Retire a workspace and remove its link",
    .spec.name = "archive",
    .spec.arguments = "NAME",
    .spec.summary =
        "Remove a workspace's link and refuse runs in it. The project and the history stay.",
    .spec.takes = TAKES_ONE,
    .run = run_archive,
};
