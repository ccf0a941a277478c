#include "launcher/task/new_task.h"

#include <signal.h>
#include <string.h>

#include "launcher/plan/planner.h"
#include "launcher/store/link.h"
#include "launcher/store/locate.h"
#include "launcher/store/store.h"
#include "launcher/task/checkout.h"
#include "launcher/task/removal.h"
#include "launcher/task/setup.h"
#include "policy/base/fd.h"
#include "policy/base/text.h"
#include "policy/git/disk.h"

typedef struct {
    StorePaths paths;
    const char *source; /* the checkout that it starts from; NULL for a bare repository */
    HostGit *git;       /* there, or in that repository */
    Task *task;
    Workspace *workspace;
    char *outermost; /* the highest directory that had to be made for the worktree */
    bool made_worktree, made_workspace;
} Draft;

static void draft_clear(Draft *draft)
{
    g_clear_pointer(&draft->git, host_git_free);
    task_free(draft->task);
    g_free(draft->workspace);
    g_free(draft->outermost);
}

G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Draft, draft_clear)

static bool find_repository(Draft *draft, const char *directory, GError **error)
{
    g_autofree char *dir = locate_real_dir(directory, error);
    g_autofree char *top = dir ? locate_project(&draft->paths, dir, error) : NULL;
    g_autoptr(GitLayout) layout = NULL;

    if (!top || !git_layout_find(top, &layout, error))
        return false;
    if (layout && g_str_equal(layout->top, top)) {
        g_autofree char *bare = git_config_get(layout->git_dir, "core.bare");

        draft->task->common_dir = g_intern_string(layout->common_dir);
        draft->source = g_strcmp0(bare, "true") == 0 ? NULL : g_intern_string(top);
    } else if (git_is_repository(dir)) {
        draft->task->common_dir = g_intern_string(dir);
    } else {
        return text_fail(error,
                         "start a task in %s: it is no git repository; `wsfs create` makes a "
                         "workspace for a plain directory",
                         dir);
    }
    draft->git = host_git_new(draft->source ?: draft->task->common_dir, error);
    return draft->git != NULL;
}

/* REPO.worktrees, beside the main checkout or the bare REPO.git. */
static char *usual_worktree_dir(const char *common_dir)
{
    g_autofree char *parent = g_path_get_dirname(common_dir);
    g_autofree char *parents = git_dir_of_checkout(parent);
    g_autofree char *named = git_config_worktree(common_dir);
    const char *checkout = g_strcmp0(parents, common_dir) == 0 ? parent : named;
    size_t length =
        strlen(common_dir) - (g_str_has_suffix(common_dir, ".git") ? strlen(".git") : 0);

    return checkout ? g_strconcat(checkout, ".worktrees", NULL)
                    : g_strdup_printf("%.*s.worktrees", (int)length, common_dir);
}

static bool choose_place(Draft *draft, GError **error)
{
    const Task *task = draft->task;
    g_autofree char *name = task_choose_name(&draft->paths, task->common_dir, task->branch);
    g_autofree char *dir = NULL;

    if (!store_read_setting(&draft->paths, RULE_WORKTREE_DIR, &dir, error))
        return false;
    dir = dir ?: usual_worktree_dir(draft->task->common_dir);

    g_autofree char *project = path_resolve(dir, name);
    draft->workspace = workspace_new(&draft->paths, name, project, NULL);
    if (!catalog_check_unused(draft->workspace, error))
        return false;
    if (path_type(dir, name))
        return text_fail(error,
                         "make the worktree %s/%s: something is there already; choose another name",
                         dir, name);

    draft->outermost = g_strdup(project);
    for (char *slash; (slash = strrchr(project, '/')) && slash != project;) {
        *slash = '\0';
        if (!path_type("/", project))
            draft->outermost[slash - project] = '\0';
    }
    return store_check_project(&draft->paths, draft->workspace->project, error) &&
           link_check_place(draft->workspace, error);
}

static bool git_does(const Draft *draft, const char *const *arguments, GError **error)
{
    return host_git_run(draft->git, arguments, NULL, NULL, error) == 0;
}

/* Where a new branch starts. As in git, that is one remote's branch of its name, or HEAD. */
static char *choose_start(const Draft *draft, GError **error)
{
    const char *branch = draft->task->branch;
    g_autofree char *pattern = g_strconcat("refs/remotes/*/", branch, NULL);
    g_autofree char *refs = host_git_text(
        draft->git, GIT_ARGUMENTS("for-each-ref", "--format=%(refname)", pattern), error);

    if (!refs || !strchr(refs, '\n'))
        return refs ? g_strdup(*refs ? refs : "HEAD") : NULL;

    g_autofree char *remote =
        host_git_text(draft->git, GIT_ARGUMENTS("config", "checkout.defaultRemote"), NULL);
    if (!remote)
        text_fail(error, "make the branch %s: several remotes have it; choose with --from %.*s",
                  branch, (int)strcspn(refs, "\n"), refs);
    return remote ? g_strdup_printf("refs/remotes/%s/%s", remote, branch) : NULL;
}

static const char *ask_git(const Draft *draft, const char *const *arguments)
{
    g_autofree char *answer = host_git_text(draft->git, arguments, NULL);

    return answer && *answer ? g_intern_string(answer) : NULL;
}

static bool make_branch(Draft *draft, const char *from, GError **error)
{
    Task *task = draft->task;
    g_autofree char *ref = g_strconcat("refs/heads/", task->branch, NULL);

    if (!git_does(draft, GIT_ARGUMENTS("show-ref", "--quiet", "--verify", ref), NULL)) {
        g_autofree char *start = from ? g_strdup(from) : choose_start(draft, error);
        g_autofree char *commit = g_strconcat(start ?: "", "^{commit}", NULL);

        if (!start)
            return false;
        if (!ask_git(draft, GIT_ARGUMENTS("rev-parse", "--verify", "--end-of-options", commit)))
            return text_fail(error, "make the branch %s: %s names no commit", task->branch, start);
        if (!git_does(draft, GIT_ARGUMENTS("branch", "--quiet", "--", task->branch, start), error))
            return false;
        task->made_branch = true;
    } else if (from) {
        return text_fail(error, "make the branch %s: it exists already; leave out --from to use it",
                         task->branch);
    }
    from = from ?: "HEAD";
    task->fork = ask_git(draft, GIT_ARGUMENTS("merge-base", ref, from));
    task->from =
        ask_git(draft, GIT_ARGUMENTS("rev-parse", "--verify", "--symbolic-full-name", from));
    /* Neither a detached HEAD nor the branch's own copy on a remote is something to merge into. */
    if (task->from && (!g_str_has_prefix(task->from, "refs/") ||
                       g_str_has_suffix(task->from, ref + strlen("refs/heads"))))
        task->from = NULL;
    return true;
}

/* The rules are copied, since a run may be able to write the files that they come from. */
static bool take_options(Task *task, const PlanRequest *request, GError **error)
{
    g_autofree char *here = locate_real_dir(request->directory, error);
    g_autoptr(GPtrArray) given = g_ptr_array_new_with_free_func((GDestroyNotify)rule_free);

    for (char **file = request->policy_files; here && file && *file; file++)
        if (!rule_file_read(*file, given, error))
            return false;
    g_ptr_array_extend(given, request->rules, rule_copy, NULL);
    for (guint i = 0; here && i < given->len; i++) {
        const Rule *rule = given->pdata[i];
        bool starts_here = rule_anchor(rule->value) == ANCHOR_CWD &&
                           (rule_verb_takes_path(rule->verb) || rule->verb == RULE_UNDO ||
                            rule->verb == RULE_NO_UNDO);
        g_autofree char *path = starts_here ? g_canonicalize_filename(rule->value, here) : NULL;

        if (rule->verb == RULE_SKIPPED)
            continue;

        Rule *kept = rule_new(rule->verb, path ?: rule->value, rule->origin, error);
        if (!kept)
            return false;
        g_ptr_array_add(task->rules, kept);
    }
    task->profile = g_intern_string(request->profile);
    return here != NULL;
}

/* Under the store's lock: git can trip over a worktree's entry that another git is just making. */
static bool claim(Draft *draft, const char *from, GError **error)
{
    const Workspace *workspace = draft->workspace;
    g_auto(Fd) lock = store_lock(&draft->paths, error);

    draft->made_worktree = lock >= 0 && catalog_check_unused(workspace, error) &&
                           make_branch(draft, from, error) &&
                           git_does(draft,
                                    GIT_ARGUMENTS("worktree", "add", "--quiet", "--no-checkout",
                                                  workspace->project, draft->task->branch),
                                    error);
    draft->made_workspace = draft->made_worktree && catalog_publish(workspace, error);
    return draft->made_workspace;
}

static Plan *plan_task(const Draft *draft, const PlanRequest *request, GError **error)
{
    Workspace *workspace =
        store_resolve(draft->task->branch, draft->workspace->project, STORE_USE, error);

    return workspace ? plan_new(workspace, request, PLAN_RUN, draft->task->command, error) : NULL;
}

/* The source has a plan too: what its own rules or the task's hide there is not brought. */
static bool fill(const Draft *draft, const PlanRequest *request, RequestHandler handler,
                 GError **error)
{
    const Task *task = draft->task;
    const PlanRequest there = {(char *)draft->source, .profile = (char *)task->profile,
                               .rules = task->rules};
    g_autoptr(Plan) plan = plan_task(draft, request, error);
    g_autoptr(Plan) source =
        plan && draft->source ? session_plan(&there, PLAN_EXPLAIN, task->command, error) : NULL;

    return plan && (source || !draft->source) && checkout_fill(plan, source, task, error) &&
           setup_finish_checkout(request, plan, handler, error);
}

static volatile sig_atomic_t interruption;

static void note_interruption(int number)
{
    interruption = number;
}

static void take_back(const Draft *draft)
{
    const Workspace *workspace = draft->workspace;
    g_autofree char *dir = g_strdup(workspace->project);

    if (draft->made_worktree)
        git_does(draft, GIT_ARGUMENTS("worktree", "remove", "--force", workspace->project), NULL);
    if (draft->task->made_branch)
        git_does(draft, GIT_ARGUMENTS("branch", "-D", draft->task->branch), NULL);
    if (draft->made_workspace)
        removal_remove(&draft->paths, workspace->name, true, &(char *){NULL}, NULL);
    for (; path_below(dir, draft->outermost); *strrchr(dir, '/') = '\0')
        rmdir(dir);
}

static bool check_branch(const Draft *draft, const char *branch, GError **error)
{
    g_autofree char *checked =
        host_git_text(draft->git, GIT_ARGUMENTS("check-ref-format", "--branch", branch), NULL);

    /* Git reads "@" and "@{-1}" as other branches. */
    return (g_strcmp0(checked, branch) == 0 && !g_str_equal(branch, "@")) ||
           text_fail(error, "start the task '%s': it is not a valid branch name", branch);
}

Workspace *new_task_make(const char *branch, const char *from, const PlanRequest *request,
                         char *const *command, RequestHandler handler, GError **error)
{
    g_auto(Draft) draft = {.task = task_new()};
    g_autoptr(GPtrArray) no_rules = g_ptr_array_new();

    draft.task->branch = g_intern_string(branch);
    draft.task->command = g_strdupv((char **)command);
    draft.task->needs_setup = true;
    if (!store_paths_init(&draft.paths, error) || !store_check(&draft.paths, error) ||
        !find_repository(&draft, request->directory, error) ||
        !check_branch(&draft, branch, error) || !take_options(draft.task, request, error) ||
        !choose_place(&draft, error))
        return NULL;

    /* After Ctrl-C, half a checkout would look like a task that has deleted files. */
    sighandler_t before = signal(SIGINT, note_interruption);
    if (before == SIG_IGN)
        (void)signal(SIGINT, before);
    bool is_made = claim(&draft, from, error) && task_write(draft.workspace, draft.task, error) &&
                   fill(&draft, &(PlanRequest){.rules = no_rules}, handler, error);
    if (!is_made || interruption)
        take_back(&draft);
    (void)signal(SIGINT, before);
    if (interruption)
        (void)raise(interruption);
    return is_made ? g_steal_pointer(&draft.workspace) : NULL;
}
