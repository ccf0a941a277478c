#include "launcher/task/setup.h"

#include <fcntl.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/sendfile.h>

#include "launcher/delegate/worker_process.h"
#include "launcher/plan/planner.h"
#include "launcher/store/worktree.h"
#include "launcher/task/checkout.h"
#include "launcher/worker/history/jobs.h"
#include "policy/base/path.h"
#include "policy/base/text.h"

#define FILTER_KEYS "^filter\\..*\\.(smudge|process)$"
#define HOOK_KEYS "^core\\.hookspath$|^hook\\."

/*
 * The files get an earlier time than the index. Git on the host, which has no such filter, would
 * else compare their content.
 */
static const char FILTER_SCRIPT[] =
    "set -e; git config --local --includes --name-only --get-regexp '" FILTER_KEYS "' |\n"
    "while read -r key; do\n"
    "  key=${key#filter.}; files=\":(attr:filter=${key%.*})\"\n"
    "  git ls-files -z \"$files\" | xargs -0r rm -f --\n"
    "  git ls-files -z --deleted | git checkout-index -u -z --stdin\n"
    "  git ls-files -z \"$files\" | xargs -0r touch -ch -d '2 seconds ago' --\n"
    "done; git update-index -q --refresh || :";

static const char HOOK_SCRIPT[] =
    "git hook run --ignore-missing post-checkout -- $(git rev-parse HEAD | tr 1-9a-f 0) "
    "$(git rev-parse HEAD) 1";

static bool has_setting(const HostGit *git, const char *keys)
{
    return host_git_run(git, GIT_ARGUMENTS("config", "--local", "--includes", "--get-regexp", keys),
                        NULL, NULL, NULL) == 0;
}

/* With the rules of `plan`. Without a terminal, the output shows only if the script fails. */
static bool run_script(const PlanRequest *request, const Plan *plan, RequestHandler handler,
                       const char *script, const char *title, GError **error)
{
    const char *const command[] = {"/bin/sh", "-c", script, NULL};
    bool on_terminal = isatty(STDERR_FILENO);
    g_auto(Fd) input = open("/dev/null", O_RDONLY | O_CLOEXEC);
    g_auto(Fd) output = on_terminal ? dup(STDERR_FILENO) : memfd_create("output", MFD_CLOEXEC);
    Workspace *workspace = g_memdup2(plan->workspace, sizeof *workspace);
    PlanRequest own = *request;
    JobExit result;

    workspace->start = "";
    own.profile = (char *)plan->profile;
    g_autoptr(Plan) step = plan_new(workspace, &own, PLAN_RUN, (char *const *)command, error);
    if (on_terminal)
        text_warn("setting up: %s", title);
    if (!step || !session_run(step, (ServerHooks){.keep_fd = -1}, handler,
                              (const int[]){input, output, output}, &result, error))
        return false;

    g_autofree char *refusals = result.refusals;
    if (result.status == 0)
        return true;
    for (off_t done = 0; !on_terminal && sendfile(STDERR_FILENO, output, &done, G_MAXINT32) > 0;)
        continue;
    fputs(refusals ?: "", stderr);
    return text_fail(error, "%s: exit status %d", title, result.status);
}

bool setup_finish_checkout(const PlanRequest *request, const Plan *plan, RequestHandler handler,
                           GError **error)
{
    g_autoptr(GError) filters = NULL, hook = NULL;
    g_autoptr(HostGit) git = host_git_new(plan->git->top, error);

    if (!git)
        return false;
    if (has_setting(git, FILTER_KEYS) &&
        !run_script(request, plan, handler, FILTER_SCRIPT, "the repository's filters", &filters)) {
        text_warn("warning: files are as git stores them: %s", filters->message);
        if (!checkout_files(plan->git->top, error))
            return false;
    }
    if ((path_type(plan->git->common_dir, "hooks/post-checkout") || has_setting(git, HOOK_KEYS)) &&
        !run_script(request, plan, handler, HOOK_SCRIPT, "the post-checkout hook", &hook))
        text_warn("warning: %s", hook->message);
    return true;
}

static GPtrArray *list_work(const Workspace *workspace)
{
    g_autoptr(HostGit) git = host_git_new(workspace->project, NULL);
    g_autoptr(GPtrArray) repositories = g_ptr_array_new_with_free_func(g_free);

    return git ? worktree_files(git, workspace, repositories, NULL) : NULL;
}

/* What set-up has made it can make again, but not a file that was someone's work before. */
static bool run_rule(const PlanRequest *request, const Plan *plan, RequestHandler handler,
                     const Rule *rule, GError **error)
{
    g_autoptr(GPtrArray) before = list_work(plan->workspace);
    bool done = run_script(request, plan, handler, rule->value, rule->value, error);
    g_autoptr(GPtrArray) made = before ? list_work(plan->workspace) : NULL;

    for (guint i = made ? made->len : 0; i-- > 0;)
        if (g_ptr_array_find_with_equal_func(before, made->pdata[i], g_str_equal, NULL))
            g_ptr_array_remove_index_fast(made, i);

    /* The user may have been at work meanwhile. */
    const Work work = {made_by_runs_work, WORK_READS, plan->workspace, plan, .data = made};
    g_autoptr(GPtrArray) by_runs = made && made->len > 0 ? worker_run_for_words(&work, NULL) : NULL;
    if (by_runs)
        task_files_add(plan->workspace, by_runs, NULL, NULL);
    return done;
}

bool setup_run(const PlanRequest *request, Task *task, bool skips, RequestHandler handler,
               GError **error)
{
    g_autoptr(Plan) plan = session_plan(request, PLAN_RUN, task->command, error);
    g_autoptr(GError) failure = NULL;

    if (!plan)
        return false;

    const char *name = plan->workspace->name;
    for (guint i = 0; !skips && i < plan->rules->len; i++) {
        const Rule *rule = plan->rules->pdata[i];

        if (rule->verb == RULE_SETUP && !run_rule(request, plan, handler, rule, &failure))
            return text_fail(
                error,
                "set up %s: %s; the task stays: look with `wsfs run -w %s`, then try "
                "again with `wsfs resume %s`, or go on with `wsfs resume %s --no-setup`",
                task->branch, failure->message, name, name, name);
    }
    task->needs_setup = false;
    return task_write(plan->workspace, task, error);
}
