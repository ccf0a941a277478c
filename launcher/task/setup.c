#include "launcher/task/setup.h"

#include <fcntl.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/sendfile.h>

#include "launcher/plan/planner.h"
#include "launcher/task/checkout.h"
#include "launcher/task/progress.h"
#include "policy/base/path.h"
#include "policy/base/stamp.h"
#include "policy/base/text.h"
#include "policy/git/owned.h"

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

static bool has_setting(const Plan *plan, const char *keys)
{
    g_autoptr(HostGit) git = host_git_new(plan->git->top, NULL);

    return git &&
           host_git_run(git, GIT_ARGUMENTS("config", "--local", "--includes", "--get-regexp", keys),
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

    if (has_setting(plan, FILTER_KEYS) &&
        !run_script(request, plan, handler, FILTER_SCRIPT, "the repository's filters", &filters)) {
        text_warn("warning: files are as git stores them: %s", filters->message);
        if (!checkout_files(plan->git->top, error))
            return false;
    }
    if ((path_type(plan->git->common_dir, "hooks/post-checkout") || has_setting(plan, HOOK_KEYS)) &&
        !run_script(request, plan, handler, HOOK_SCRIPT, "the post-checkout hook", &hook))
        text_warn("warning: %s", hook->message);
    return true;
}

/* What set-up has made, it can make again. `start` is by the clock of the project's filesystem. */
static void note_products(const Workspace *workspace, gint64 start)
{
    g_autoptr(HostGit) git = host_git_new(workspace->project, NULL);
    g_autoptr(GPtrArray) repositories = g_ptr_array_new_with_free_func(g_free);
    g_autoptr(GPtrArray) files = git ? progress_files(git, workspace, repositories, NULL) : NULL;

    if (files)
        task_files_add(workspace, files, start, NULL);
}

static bool run_rules(const PlanRequest *request, const Plan *plan, RequestHandler handler,
                      GError **error)
{
    g_autofree char *mark = g_build_filename(plan->git->git_dir, GIT_TASK_FILE, NULL);
    Stamp start = {.ctime = G_MAXINT64};
    bool done = true, has_run = false;

    utimensat(AT_FDCWD, mark, NULL, AT_SYMLINK_NOFOLLOW);
    stamp_read(AT_FDCWD, mark, AT_SYMLINK_NOFOLLOW, &start);
    for (guint i = 0; done && i < plan->rules->len; i++) {
        const Rule *rule = plan->rules->pdata[i];

        if (rule->verb == RULE_SETUP)
            done = run_script(request, plan, handler, rule->value, rule->value, error);
        has_run |= rule->verb == RULE_SETUP;
    }
    if (has_run)
        note_products(plan->workspace, start.ctime);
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
    if (!skips && plan->git && !run_rules(request, plan, handler, &failure))
        return text_fail(error,
                         "set up %s: %s; the task stays: look with `wsfs run -w %s`, then try "
                         "again with `wsfs resume %s`, or go on with `wsfs resume %s --no-setup`",
                         task->branch, failure->message, name, name, name);
    task->needs_setup = false;
    return task_write(plan->workspace, task, error);
}
