#include "launcher/delegate/held_changes.h"

#include "launcher/delegate/worker_process.h"
#include "launcher/store/runs.h"
#include "launcher/worker/jobs.h"
#include "policy/base/text.h"

GPtrArray *held_changes_list(const Workspace *workspace, GError **error)
{
    const Work work = {held_paths_work, WORK_READS, .workspace = workspace};

    return runs_have_held(workspace) ? worker_run_for_words(&work, error) : g_ptr_array_new();
}

static void add_rule(GPtrArray *rules, RuleVerb verb, const char *value)
{
    Rule *rule = rule_new(verb, value, "accept", NULL);

    if (rule)
        g_ptr_array_add(rules, rule);
}

Plan *held_changes_plan(const Workspace *workspace, const GPtrArray *dirs, GError **error)
{
    g_autoptr(GPtrArray) rules = g_ptr_array_new_with_free_func((GDestroyNotify)rule_free);

    for (GuardId id = GUARD_NONE; id < GUARD_COUNT; id++)
        if (GUARDS[id].holds)
            add_rule(rules, RULE_NO_GUARD, GUARDS[id].value);
    add_rule(rules, RULE_RW, ".");
    for (guint i = 0; dirs && i < dirs->len; i++)
        add_rule(rules, RULE_RW, dirs->pdata[i]);
    return worker_plan(workspace, rules, error);
}

/* The main checkout, if the workspace is another worktree of its repository. */
static char *find_main_checkout(const GitLayout *git)
{
    if (!git || g_str_equal(git->git_dir, git->common_dir) ||
        !g_str_has_suffix(git->common_dir, "/.git"))
        return NULL;
    return g_path_get_dirname(git->common_dir);
}

void held_changes_accept_trusted(const Plan *plan, unsigned run, int journal_fd, gint64 start)
{
    g_autofree char *main_top = find_main_checkout(plan->git);
    g_autoptr(GError) error = NULL;

    if (!main_top || !runs_have_held(plan->workspace))
        return;

    g_autoptr(Plan) lifted = held_changes_plan(plan->workspace, NULL, &error);
    const Work work = {
        .function = accept_trusted_work,
        .rights = WORK_CHANGES,
        .workspace = plan->workspace,
        .plan = lifted,
        .also_reads = main_top,
        .run = run,
        .journal_fd = journal_fd,
        .data = &(EndedRun){plan, start},
    };
    if (!lifted || worker_run(&work, NULL, &error) < 0)
        text_warn("%s", error->message);
}

void held_changes_tidy(const Workspace *workspace)
{
    const Work work = {held_tidy_work, WORK_TIDIES, .workspace = workspace};

    if (runs_have_held(workspace))
        worker_run(&work, NULL, NULL);
}
