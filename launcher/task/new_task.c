#include "launcher/task/new_task.h"

#include <fcntl.h>
#include <string.h>
#include <sys/sendfile.h>

#include "launcher/session/session.h"
#include "launcher/store/git.h"
#include "launcher/store/link.h"
#include "launcher/store/locate.h"
#include "launcher/store/task.h"
#include "launcher/task/removal.h"
#include "policy/base/open.h"
#include "policy/base/text.h"
#include "policy/git/disk.h"

typedef struct {
    StorePaths paths;
    const char *source; /* the checkout that it starts from; NULL for a bare repository */
    const char *common_dir;
    HostGit *git; /* in one of those two */
    Workspace *workspace;
    char *outermost; /* the highest directory that had to be made for the worktree */
    bool made_branch, made_worktree, made_workspace;
} Setup;

static void setup_clear(Setup *setup)
{
    g_clear_pointer(&setup->git, host_git_free);
    g_free(setup->workspace);
    g_free(setup->outermost);
}

G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Setup, setup_clear)

static bool find_repository(Setup *setup, const char *directory, GError **error)
{
    g_autofree char *dir = locate_real_dir(directory, error);
    g_autofree char *top = dir ? locate_project(&setup->paths, dir, error) : NULL;
    g_autoptr(GitLayout) layout = NULL;

    if (!top || !git_layout_find(top, &layout, error))
        return false;
    if (layout && g_str_equal(layout->top, top)) {
        g_autofree char *bare = git_config_get(layout->git_dir, "core.bare");

        setup->common_dir = g_intern_string(layout->common_dir);
        setup->source = g_strcmp0(bare, "true") == 0 ? NULL : g_intern_string(top);
    } else if (git_is_repository(dir)) {
        setup->common_dir = g_intern_string(dir);
    } else {
        return text_fail(error,
                         "start a task in %s: it is no git repository; `wsfs create` makes a "
                         "workspace for a plain directory",
                         dir);
    }
    setup->git = host_git_new(setup->source ?: setup->common_dir, error);
    return setup->git != NULL;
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

static bool choose_place(Setup *setup, const char *name, GError **error)
{
    g_autofree char *dir = NULL;

    if (!store_read_setting(&setup->paths, RULE_WORKTREE_DIR, &dir, error))
        return false;
    dir = dir ?: usual_worktree_dir(setup->common_dir);

    g_autofree char *project = path_resolve(dir, name);
    setup->workspace = workspace_new(&setup->paths, name, project, NULL);
    if (!catalog_check_unused(setup->workspace, error))
        return false;
    if (path_type(dir, name))
        return text_fail(error,
                         "make the worktree %s/%s: something is there already; choose another name",
                         dir, name);

    setup->outermost = g_strdup(project);
    for (char *slash; (slash = strrchr(project, '/')) && slash != project;) {
        *slash = '\0';
        if (!path_type("/", project))
            setup->outermost[slash - project] = '\0';
    }
    return store_check_project(&setup->paths, setup->workspace->project, error) &&
           link_check_place(setup->workspace, error);
}

static bool git_does(const Setup *setup, const char *const *arguments, GError **error)
{
    return host_git_run(setup->git, arguments, NULL, NULL, error) == 0;
}

static bool make_branch(Setup *setup, const char *from, GError **error)
{
    const char *name = setup->workspace->name;
    g_autofree char *ref = g_strconcat("refs/heads/", name, NULL);
    g_autofree char *start = g_strconcat(from ?: "HEAD", "^{commit}", NULL);

    if (git_does(setup, GIT_ARGUMENTS("show-ref", "--quiet", "--verify", ref), NULL))
        return !from ||
               text_fail(error, "make the branch %s: it exists already; leave out --from to use it",
                         name);

    g_autofree char *commit = host_git_text(
        setup->git, GIT_ARGUMENTS("rev-parse", "--verify", "--end-of-options", start), NULL);
    if (!commit)
        return text_fail(error, "make the branch %s: %s names no commit", name, from ?: "HEAD");
    setup->made_branch = git_does(setup, GIT_ARGUMENTS("branch", name, commit), error);
    return setup->made_branch;
}

/* A path that the new branch has already stays as it is. */
static int copy_file(int from_top, int to_top, const char *path, struct stat *st)
{
    g_auto(Fd) found = open_beneath(from_top, path, O_PATH, 0);
    int result = found < 0 ? found : sys(fstat(found, st));

    if (result < 0 || !(S_ISREG(st->st_mode) || S_ISLNK(st->st_mode)))
        return result < 0 ? result : -EEXIST;

    g_autofree char *parent = g_path_get_dirname(path);
    g_autofree char *name = g_path_get_basename(path);
    g_auto(Fd) dir = open_made_dir(to_top, parent, 0777);
    if (dir < 0)
        return dir;
    if (S_ISLNK(st->st_mode)) {
        char text[PATH_MAX] = "";

        result = sys(readlinkat(found, "", text, sizeof text - 1));
        result = result < 0 ? result : sys(symlinkat(text, dir, name));
    } else {
        g_auto(Fd) from = fd_reopen(found, O_RDONLY);
        g_auto(Fd) to = from < 0 ? from
                                 : open_beneath(dir, name, O_WRONLY | O_CREAT | O_EXCL,
                                                st->st_mode & ACCESSPERMS);

        for (result = to < 0 ? to : 1; result > 0;)
            result = sys(sendfile(to, from, NULL, G_MAXINT32));
    }
    return result < 0 ? result : sys(fstatat(dir, name, st, AT_SYMLINK_NOFOLLOW));
}

/* A rule can hide it at either place. That the rest of the checkout is out of sight does not count.
 */
static bool is_hidden(const Plan *plan, const char *source, const char *path)
{
    g_autofree char *from = g_build_filename(source, path, NULL);
    g_autofree char *to = g_build_filename(plan->workspace->project, path, NULL);

    return policy_see(plan->policy, to, false).access == POLICY_HIDDEN ||
           policy_see(plan->policy, from, false).rule->verb == RULE_HIDE;
}

/* The `copy` rules are gitignore patterns, so git lists the untracked files that they would ignore.
 */
static GStrv listing_arguments(const Plan *plan)
{
    g_autoptr(GStrvBuilder) words = g_strv_builder_new();
    bool any = false;

    g_strv_builder_add_many(words, "ls-files", "-z", "--others", "--ignored", NULL);
    for (guint i = 0; i < plan->rules->len; i++) {
        const Rule *rule = plan->rules->pdata[i];

        if (rule->verb == RULE_COPY)
            g_strv_builder_add_many(words, "--exclude",
                                    rule->value + g_str_has_prefix(rule->value, "./"), NULL);
        any |= rule->verb == RULE_COPY;
    }
    return any ? g_strv_builder_end(words) : NULL;
}

static bool copy_files(const Setup *setup, const Plan *plan, Task *task, GError **error)
{
    g_auto(GStrv) arguments = setup->source ? listing_arguments(plan) : NULL;
    g_autoptr(GBytes) listing = NULL;
    size_t size;

    if (!arguments ||
        host_git_run(setup->git, (const char *const *)arguments, NULL, &listing, error) != 0)
        return !arguments;

    g_auto(Fd) from = open_real(setup->source, O_PATH | O_DIRECTORY);
    g_auto(Fd) to = open_real(plan->workspace->project, O_PATH | O_DIRECTORY);
    const char *path = g_bytes_get_data(listing, &size);
    for (const char *end = path + size; path < end; path += strlen(path) + 1) {
        struct stat st;
        int result =
            is_hidden(plan, setup->source, path) ? -EEXIST : copy_file(from, to, path, &st);

        if (result == 0)
            task_note_copy(task, path, &st);
        else if (result != -EEXIST)
            return text_fail(error, "copy %s/%s: %s", setup->source, path, g_strerror(-result));
    }
    return true;
}

/* Under the store's lock: git can trip over a worktree's entry that another git is just making. */
static bool claim(Setup *setup, const char *from, GError **error)
{
    const Workspace *workspace = setup->workspace;
    g_auto(Fd) lock = store_lock(&setup->paths, error);

    setup->made_worktree = lock >= 0 && catalog_check_unused(workspace, error) &&
                           make_branch(setup, from, error) &&
                           git_does(setup,
                                    GIT_ARGUMENTS("worktree", "add", "--quiet", "--no-checkout",
                                                  workspace->project, workspace->name),
                                    error);
    setup->made_workspace = setup->made_worktree && catalog_publish(workspace, error);
    return setup->made_workspace;
}

static bool check_out(const char *top, GError **error)
{
    g_autoptr(HostGit) git = host_git_new(top, error);

    if (!git)
        return false;
    host_git_allow_fetch(git);
    return host_git_run(git, GIT_ARGUMENTS("reset", "--quiet", "--hard"), NULL, NULL, error) == 0;
}

static Plan *make(Setup *setup, const char *from, const PlanRequest *request, char *const *command,
                  GError **error)
{
    const Workspace *workspace = setup->workspace;
    PlanRequest own = *request;

    if (!claim(setup, from, error) || !check_out(workspace->project, error))
        return NULL;

    own.workspace = (char *)workspace->name;
    g_autoptr(Plan) plan = session_plan(&own, PLAN_RUN, command, error);
    g_autoptr(Task) task = task_new(setup->common_dir, setup->made_branch);
    return plan && copy_files(setup, plan, task, error) && task_write(workspace, task, error)
               ? g_steal_pointer(&plan)
               : NULL;
}

static void take_back(const Setup *setup)
{
    const Workspace *workspace = setup->workspace;
    g_autofree char *dir = g_strdup(workspace->project);

    if (setup->made_worktree)
        git_does(setup, GIT_ARGUMENTS("worktree", "remove", "--force", workspace->project), NULL);
    if (setup->made_branch)
        git_does(setup, GIT_ARGUMENTS("branch", "-D", workspace->name), NULL);
    if (setup->made_workspace)
        removal_remove(&setup->paths, workspace->name, true, NULL);
    for (; path_below(dir, setup->outermost); *strrchr(dir, '/') = '\0')
        rmdir(dir);
}

Plan *new_task_make(const char *name, const char *from, const PlanRequest *request,
                    char *const *command, GError **error)
{
    g_auto(Setup) setup = {0};

    if (!catalog_check_name(name, error) || !store_paths_init(&setup.paths, error) ||
        !store_check(&setup.paths, error) || !find_repository(&setup, request->directory, error) ||
        !choose_place(&setup, name, error))
        return NULL;

    Plan *plan = make(&setup, from, request, command, error);
    if (!plan)
        take_back(&setup);
    return plan;
}
