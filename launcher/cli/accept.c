/* `wsfs accept`: put held changes on the host. */
#include "launcher/cli/subcommand.h"
#include "launcher/delegate/held_changes.h"
#include "launcher/delegate/worker_process.h"
#include "launcher/plan/grants.h"
#include "launcher/store/store.h"
#include "launcher/worker/jobs.h"
#include "policy/base/path.h"
#include "policy/base/text.h"

/* Where a held change may be put: what runs were granted, and what the user has named. */
static GHashTable *find_places(const Options *options, const Workspace *workspace, GError **error)
{
    g_auto(GStrv) git_files = git_user_files(workspace->paths.home);
    g_autoptr(Plan) plan = worker_plan(workspace, options->request.rules, error);

    if (!plan)
        return NULL;

    GHashTable *places = grants_places(workspace);
    for (char **file = git_files; *file; file++)
        g_hash_table_add(places, path_resolve("/", *file));
    if (plan->git)
        g_hash_table_add(places, g_strdup(plan->git->common_dir));
    for (char **argument = options->arguments; *argument; argument++)
        g_hash_table_add(places, workspace_real_path(workspace, *argument));
    return places;
}

static bool is_in_a_place(GHashTable *places, const char *path)
{
    g_autofree char *above = g_canonicalize_filename(path, "/");

    if (!g_str_equal(above, path))
        return false;
    for (; *above; *strrchr(above, '/') = '\0')
        if (g_hash_table_contains(places, above))
            return true;
    return false;
}

/*
 * The directories outside the project that have to be written. A server wrote the list of held
 * paths, so being on it gives no right.
 */
static GPtrArray *find_directories(const Options *options, const Workspace *workspace,
                                   GError **error)
{
    const Work work = {accept_list_work, WORK_TIDIES, workspace, .options = options};
    g_autoptr(GPtrArray) paths = worker_run_for_words(&work, error);
    g_autoptr(GHashTable) places = paths ? find_places(options, workspace, error) : NULL;
    g_autoptr(GPtrArray) dirs = g_ptr_array_new_with_free_func(g_free);

    if (!places)
        return NULL;
    for (guint i = 0; i < paths->len; i++) {
        const char *path = paths->pdata[i];

        if (path_below(path, workspace->project))
            continue;
        if (!is_in_a_place(places, path)) {
            g_autofree char *word = g_shell_quote(path);

            text_fail(error,
                      "accept %s: no run on record was granted it; if you want it, name it: wsfs "
                      "accept -w %s %s",
                      path, workspace->name, word);
            return NULL;
        }
        if (dirs->len == 0 || !path_below(path, dirs->pdata[dirs->len - 1]))
            g_ptr_array_add(dirs, g_path_get_dirname(path));
    }
    return g_steal_pointer(&dirs);
}

static int run_accept(const Options *options, GError **error)
{
    g_autoptr(Workspace) workspace =
        store_resolve(options->request.workspace, options->request.directory, STORE_HISTORY, error);
    g_autoptr(GPtrArray) dirs = workspace ? find_directories(options, workspace, error) : NULL;
    g_autoptr(Plan) plan = dirs ? held_changes_plan(workspace, dirs, error) : NULL;
    const Work work = {accept_work, WORK_CHANGES, workspace, plan, .options = options};

    return plan ? worker_run_recorded(&work, NULL, error) : -1;
}

const Subcommand cmd_accept = {
    .spec.name = "accept",
    .spec.arguments = "(--all | PATH...)",
    .spec.summary = "Put held changes on the host",
    .spec.details = "It shows them first, and on a terminal it asks.",
    .spec.takes = TAKES_WORKSPACE | TAKES_JSON | TAKES_MANY,
    .spec.own = {{"all", 0, NULL, "Accept all that is held"}},
    .run = run_accept,
};
