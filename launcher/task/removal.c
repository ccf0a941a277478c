#include "launcher/task/removal.h"

#include <stdio.h>
#include <string.h>

#include "launcher/common/activity.h"
#include "launcher/store/link.h"
#include "launcher/store/live.h"
#include "launcher/store/locate.h"
#include "launcher/store/subtree.h"
#include "launcher/task/losses.h"
#include "launcher/task/merges.h"
#include "launcher/task/transcripts.h"
#include "policy/base/fd.h"
#include "policy/base/text.h"
#include "policy/git/disk.h"
#include "policy/git/refs/read.h"

static void removal_clear(Removal *removal)
{
    g_free(removal->workspace);
    g_clear_pointer(&removal->task, task_free);
    g_clear_pointer(&removal->git, host_git_free);
    g_free(removal->branch);
    g_ptr_array_unref(removal->entries);
}

G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Removal, removal_clear)

static void find_entries(Removal *removal)
{
    g_autofree char *dir = g_build_filename(removal->task->common_dir, "worktrees", NULL);
    g_autoptr(GPtrArray) names = store_list_dir(dir, NULL);

    for (guint i = 0; names && i < names->len; i++) {
        g_autofree char *entry = g_build_filename(dir, names->pdata[i], NULL);
        g_autofree char *pointer = git_pointer_follow(entry, "gitdir", "");
        const char *inside = pointer ? path_below(pointer, removal->workspace->project) : NULL;

        if (inside && *inside)
            g_ptr_array_add(removal->entries, g_steal_pointer(&entry));
    }
}

/* Finds what of the task is still there. */
static bool survey_task(Removal *removal, GError **error)
{
    const Workspace *workspace = removal->workspace;

    if (!task_read(workspace, &removal->task, error))
        return false;
    if (!removal->task || !git_is_repository(removal->task->common_dir))
        return true;
    if (!(removal->git = host_git_new(removal->task->common_dir, error)))
        return false;

    removal->has_worktree = task_owns_project(workspace, removal->task);
    if (removal->has_worktree || (!path_type("/", workspace->project) && errno == ENOENT))
        find_entries(removal);

    g_autofree char *ref = g_strconcat("refs/heads/", removal->task->branch, NULL);
    if (removal->task->made_branch &&
        host_git_run(removal->git, GIT_ARGUMENTS("show-ref", "--quiet", "--verify", ref), NULL,
                     NULL, NULL) == 0)
        removal->branch = g_steal_pointer(&ref);
    return true;
}

/* Another workspace can have the worktree, or a directory in it, as its project. */
static bool check_no_other_run(const Workspace *workspace, GError **error)
{
    g_autoptr(GPtrArray) names = catalog_names(&workspace->paths, error);

    for (guint i = 0; names && i < names->len; i++) {
        g_autoptr(Workspace) other = catalog_get(&workspace->paths, names->pdata[i], NULL);

        if (other && other->name != workspace->name &&
            path_below(other->project, workspace->project) && live_test(other->dir, LIVE_ANY))
            return text_fail(
                error,
                "remove workspace %s: workspace %s is running in its worktree; end that first",
                workspace->name, other->name);
    }
    return names != NULL;
}

/* The tree is renamed first: were wsfs killed, half a worktree would look like lost work. */
static bool remove_task(const Removal *removal, GError **error)
{
    const Workspace *workspace = removal->workspace;
    g_autofree char *parent = g_path_get_dirname(workspace->project);
    g_autofree char *aside = g_strdup_printf("%s/.%s.wsfs-removing", parent, workspace->name);
    g_autofree char *entries = g_build_filename(removal->task->common_dir, "worktrees", NULL);
    g_autoptr(GError) kept = NULL;
    g_autoptr(Activity) activity = activity_begin("removing the worktree");

    if (!subtree_remove(aside, error))
        return false;
    if (removal->has_worktree && rename(workspace->project, aside) < 0)
        return text_fail_errno(error, "remove %s", workspace->project);
    if (!subtree_remove(aside, error))
        return false;
    for (guint i = 0; i < removal->entries->len; i++)
        if (!subtree_remove(removal->entries->pdata[i], error))
            return false;

    /* These go only if they are empty. */
    rmdir(entries);
    if (g_str_has_suffix(parent, ".worktrees"))
        rmdir(parent);

    /* Git refuses a branch that another worktree has checked out. */
    if (removal->branch &&
        host_git_run(removal->git, GIT_ARGUMENTS("branch", "-D", removal->task->branch), NULL, NULL,
                     &kept) != 0)
        text_warn("warning: the branch %s stays: %s", removal->task->branch, kept->message);
    return true;
}

static bool remove_project(Removal *removal, bool force, char **transcripts, GError **error)
{
    const Workspace *workspace = removal->workspace;

    if (!survey_task(removal, error) ||
        (removal->has_worktree && !check_no_other_run(workspace, error)))
        return false;

    g_autofree char *losses = force ? g_strdup("") : losses_describe(removal, error);
    if (!losses) {
        g_prefix_error(error,
                       "remove workspace %s: only --force can, as its work cannot be checked: ",
                       workspace->name);
        return false;
    }
    if (*losses)
        return text_fail(error, "remove workspace %s: it would lose %s; --force removes it anyway",
                         workspace->name, losses);
    if (!transcripts_keep(workspace, force, transcripts, error) ||
        (removal->git && !remove_task(removal, error)))
        return false;
    if (removal->task && !removal->has_worktree && path_type("/", workspace->project))
        text_warn("warning: %s stays: it is no longer the worktree that `wsfs new` made",
                  workspace->project);
    link_warn_of_venvs(workspace);
    return true;
}

bool removal_remove(const StorePaths *paths, const char *name, bool force, char **transcripts,
                    GError **error)
{
    g_auto(Removal) removal = {.entries = g_ptr_array_new_with_free_func(g_free)};
    g_auto(Fd) no_runs = -1;
    g_auto(Fd) lock = catalog_lock_idle(paths, name, "remove", &no_runs, error);

    if (lock < 0)
        return false;
    removal.workspace = catalog_get(paths, name, force ? NULL : error);
    if (removal.workspace ? !remove_project(&removal, force, transcripts, error) : !force)
        return false;
    if (!catalog_archive(paths, name, error))
        return false;

    /* The mark now keeps runs out. On NFS an open file would keep its directory. */
    fd_clear(&no_runs);
    return catalog_delete(paths, name, error);
}

static bool is_merged(const HostGit *git, const Task *task)
{
    g_autofree char *ref = g_strconcat("refs/heads/", task->branch, NULL);
    g_autofree char *tip = git_ref_read(task->common_dir, ref);
    g_auto(GStrv) targets = task_targets(task);
    bool has_commits = tip && *tip && task->fork && !g_str_equal(tip, task->fork);

    return has_commits && merges_contain(git, (const char *const *)targets, ref);
}

GPtrArray *removal_find_merged(const StorePaths *paths, const char *directory, GError **error)
{
    g_autofree char *common_dir = locate_repository(directory);

    if (!common_dir) {
        text_fail(error, "rm --merged: this is no git repository; name one with -C");
        return NULL;
    }

    g_autoptr(HostGit) git = host_git_new(common_dir, error);
    GPtrArray *names = git ? catalog_names(paths, error) : NULL;
    for (guint i = names ? names->len : 0; i-- > 0;) {
        g_autoptr(Task) task = task_get(paths, names->pdata[i]);

        if (!task || !g_str_equal(task->common_dir, common_dir) || !is_merged(git, task))
            g_ptr_array_remove_index(names, i);
    }
    return names;
}
