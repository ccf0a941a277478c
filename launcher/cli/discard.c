/* `wsfs discard`: drop held changes. */
#include "launcher/cli/subcommand.h"
#include "launcher/delegate/held_changes.h"
#include "launcher/delegate/worker_process.h"
#include "launcher/plan/grants.h"
#include "launcher/store/store.h"
#include "launcher/worker/jobs.h"
#include "policy/base/text.h"

static bool has_any(const char *place, const GPtrArray *paths)
{
    for (guint i = 0; i < paths->len; i++)
        if (path_below(paths->pdata[i], place))
            return true;
    return false;
}

/* To hold something again outside the workspace, undo needs a rule for the place. */
static Plan *plan_discard(const Workspace *workspace, GError **error)
{
    g_autoptr(GPtrArray) rules = g_ptr_array_new_with_free_func((GDestroyNotify)rule_free);
    g_autoptr(GHashTable) places = grants_places(workspace);
    g_autoptr(GPtrArray) paths = held_changes_list(workspace, error);
    GHashTableIter each;
    void *place;

    if (!paths)
        return NULL;
    for (g_hash_table_iter_init(&each, places); g_hash_table_iter_next(&each, &place, NULL);) {
        bool is_needed = !path_below(place, workspace->project) && has_any(place, paths);
        Rule *rule = is_needed ? rule_new(RULE_HOLD, place, "discard", NULL) : NULL;

        if (rule)
            g_ptr_array_add(rules, rule);
    }
    return worker_plan(workspace, rules, error);
}

static int run_discard(const Options *options, GError **error)
{
    g_autoptr(Workspace) workspace =
        store_resolve(options->request.workspace, options->request.directory, STORE_HISTORY, error);
    g_autoptr(Plan) plan = workspace ? plan_discard(workspace, error) : NULL;
    const Work work = {discard_work, WORK_CHANGES, workspace, plan, .options = options};

    return plan ? worker_run_recorded(&work, NULL, error) : -1;
}

const Subcommand cmd_discard = {
    .spec.name = "discard",
    .spec.arguments = "(--all | PATH...)",
    .spec.summary = "Drop held changes, so that runs see the host's files again",
    .spec.takes = TAKES_WORKSPACE | TAKES_JSON | TAKES_MANY,
    .spec.own = {{"all", 0, NULL, "Discard all that is held"}},
    .run = run_discard,
};
