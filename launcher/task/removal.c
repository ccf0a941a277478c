#include "launcher/task/removal.h"

#include <stdio.h>
#include <string.h>

#include "launcher/session/held_changes.h"
#include "launcher/store/catalog.h"
#include "launcher/store/link.h"
#include "launcher/store/live.h"
#include "launcher/store/subtree.h"
#include "launcher/task/progress.h"
#include "policy/base/fd.h"
#include "policy/base/text.h"
#include "policy/git/disk.h"

#define NAMES_SHOWN 3U
#define SUBMODULE_DEPTH 8
#define GITLINK_MODE "160000 "

/* What goes with the workspace. */
typedef struct {
    Workspace *workspace; /* NULL if its record is damaged */
    Task *task;           /* or NULL */
    char *branch;         /* the ref, if the task made it and it is there; or NULL */
    bool has_worktree;
    GPtrArray *entries; /* the git directories of that worktree and of those inside it */
    GString *losses;
} Removal;

static void removal_clear(Removal *removal)
{
    g_free(removal->workspace);
    g_clear_pointer(&removal->task, task_free);
    g_free(removal->branch);
    g_ptr_array_unref(removal->entries);
    g_string_free(removal->losses, TRUE);
}

G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Removal, removal_clear)

/* Adds "2 uncommitted files", and so on. */
static GString *note_loss(Removal *removal, unsigned count, const char *what)
{
    g_string_append_printf(removal->losses, "%s%u %s%s", removal->losses->len ? ", " : "", count,
                           what, count == 1 ? "" : "s");
    return removal->losses;
}

static void note_paths(Removal *removal, const GPtrArray *paths, const char *what,
                       const char *prefix)
{
    for (guint i = 0; i < MIN(paths->len, NAMES_SHOWN); i++)
        g_string_append_printf(i == 0 ? note_loss(removal, paths->len, what) : removal->losses,
                               "%s%s%s", i == 0 ? " (" : ", ", prefix,
                               (const char *)paths->pdata[i]);
    if (paths->len > 0)
        g_string_append(removal->losses, paths->len > NAMES_SHOWN ? ", ...)" : ")");
}

static bool note_commits(Removal *removal, const HostGit *git, const char *const *revisions,
                         const char *what, const char *where, GError **error)
{
    int count = progress_count(git, revisions, error);

    if (count > 0)
        g_string_append_printf(note_loss(removal, (unsigned)count, what), " (%s)", where);
    return count >= 0;
}

/* Its files, and its submodules' files and commits, whose repositories go with the worktree. */
static bool note_checkout(Removal *removal, const char *top, int depth, GError **error)
{
    const char *inside = path_below(top, removal->workspace->project);
    g_autofree char *prefix = g_strconcat(inside, *inside ? "/" : "", NULL);
    g_autoptr(HostGit) git = host_git_new(top, error);
    g_autoptr(GPtrArray) files =
        git ? progress_uncommitted(git, top, *inside ? NULL : removal->task, error) : NULL;
    g_autoptr(GBytes) index = NULL;
    size_t size;

    if (!files ||
        host_git_run(git, GIT_ARGUMENTS("ls-files", "-z", "--stage"), NULL, &index, error) != 0)
        return false;
    note_paths(removal, files, "uncommitted file", prefix);
    if (depth > 0 &&
        !note_commits(removal, git,
                      GIT_ARGUMENTS("HEAD", "--branches", "--not", "--remotes", "--tags"),
                      "unpushed commit", inside, error))
        return false;

    const char *line = g_bytes_get_data(index, &size);
    for (const char *end = line + size; depth < SUBMODULE_DEPTH && line < end;
         line += strlen(line) + 1) {
        g_autofree char *submodule =
            g_str_has_prefix(line, GITLINK_MODE) ? path_resolve(top, strchr(line, '\t') + 1) : NULL;

        if (submodule && path_below(submodule, top) && !g_str_equal(submodule, top) &&
            path_type(submodule, ".git") && !note_checkout(removal, submodule, depth + 1, error))
            return false;
    }
    return true;
}

/* Commits that no other branch, tag or remote-tracking branch has. */
static bool note_unmerged(Removal *removal, const HostGit *git, const char *revision,
                          const char *where, GError **error)
{
    g_autofree char *without =
        g_strconcat("--exclude=", removal->branch ? removal->workspace->name : "", NULL);

    return note_commits(
        removal, git,
        GIT_ARGUMENTS(revision, "--not", without, "--branches", "--tags", "--remotes"),
        "unmerged commit", where, error);
}

static bool note_worktree(Removal *removal, const char *entry, GError **error)
{
    g_autofree char *pointer = git_pointer_follow(entry, "gitdir", "");
    g_autofree char *top = g_path_get_dirname(pointer);

    if (path_type(entry, "locked"))
        g_string_append_printf(note_loss(removal, 1, "locked worktree"), " (%s)", top);
    if (!path_type(top, ".git"))
        return true;

    g_autoptr(HostGit) git = host_git_new(top, error);
    if (!git || !note_checkout(removal, top, 0, error))
        return false;
    return host_git_run(git, GIT_ARGUMENTS("symbolic-ref", "--quiet", "HEAD"), NULL, NULL, NULL) ==
               0 ||
           note_unmerged(removal, git, "HEAD", "on a detached HEAD", error);
}

static bool note_held(Removal *removal, GError **error)
{
    g_autoptr(GPtrArray) changes = held_changes_list(removal->workspace, error);
    g_autoptr(GPtrArray) paths = g_ptr_array_new();

    if (!changes)
        return false;
    for (guint i = 0; i < changes->len; i++) {
        const char *path = changes->pdata[i];

        g_ptr_array_add(paths, (char *)(path_below(path, removal->workspace->project) ?: path));
    }
    note_paths(removal, paths, "held change", "");
    return true;
}

static bool note_losses(Removal *removal, const HostGit *git, GError **error)
{
    if (!note_held(removal, error))
        return false;
    for (guint i = 0; i < removal->entries->len; i++)
        if (!note_worktree(removal, removal->entries->pdata[i], error))
            return false;
    return !removal->branch ||
           note_unmerged(removal, git, removal->branch, removal->workspace->name, error);
}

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

/* Finds what of the task is still there. *git is for its repository, or NULL if that is gone. */
static bool survey_task(Removal *removal, HostGit **git, GError **error)
{
    const Workspace *workspace = removal->workspace;
    g_autofree char *ref = g_strconcat("refs/heads/", workspace->name, NULL);

    if (!task_read(workspace, &removal->task, error))
        return false;
    if (!removal->task || !git_is_repository(removal->task->common_dir))
        return true;
    if (!(*git = host_git_new(removal->task->common_dir, error)))
        return false;

    removal->has_worktree = task_owns_project(workspace, removal->task);
    if (removal->has_worktree || (!path_type("/", workspace->project) && errno == ENOENT))
        find_entries(removal);
    if (removal->task->made_branch &&
        host_git_run(*git, GIT_ARGUMENTS("show-ref", "--quiet", "--verify", ref), NULL, NULL,
                     NULL) == 0)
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
static bool remove_task(const Removal *removal, const HostGit *git, GError **error)
{
    const Workspace *workspace = removal->workspace;
    g_autofree char *parent = g_path_get_dirname(workspace->project);
    g_autofree char *aside = g_strdup_printf("%s/.%s.wsfs-removing", parent, workspace->name);
    g_autofree char *entries = g_build_filename(removal->task->common_dir, "worktrees", NULL);
    g_autoptr(GError) kept = NULL;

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
        host_git_run(git, GIT_ARGUMENTS("branch", "-D", workspace->name), NULL, NULL, &kept) != 0)
        text_warn("warning: the branch %s stays: %s", workspace->name, kept->message);
    return true;
}

static bool remove_project(Removal *removal, bool force, GError **error)
{
    const Workspace *workspace = removal->workspace;
    g_autoptr(HostGit) git = NULL;

    if (!survey_task(removal, &git, error) ||
        (removal->has_worktree && !check_no_other_run(workspace, error)))
        return false;
    if (!force && !note_losses(removal, git, error)) {
        g_prefix_error(error,
                       "remove workspace %s: only --force can, as its work cannot be checked: ",
                       workspace->name);
        return false;
    }
    if (removal->losses->len > 0)
        return text_fail(error, "remove workspace %s: it would lose %s; --force removes it anyway",
                         workspace->name, removal->losses->str);
    if (git && !remove_task(removal, git, error))
        return false;
    if (removal->task && !removal->has_worktree && path_type("/", workspace->project))
        text_warn("warning: %s stays: it is no longer the worktree that `wsfs new` made",
                  workspace->project);
    link_warn_of_venvs(workspace);
    return true;
}

bool removal_remove(const StorePaths *paths, const char *name, bool force, GError **error)
{
    g_auto(Removal) removal = {.entries = g_ptr_array_new_with_free_func(g_free),
                               .losses = g_string_new(NULL)};
    g_auto(Fd) no_runs = -1;
    g_auto(Fd) lock = catalog_lock_idle(paths, name, "remove", &no_runs, error);

    if (lock < 0)
        return false;
    removal.workspace = catalog_get(paths, name, force ? NULL : error);
    if (removal.workspace ? !remove_project(&removal, force, error) : !force)
        return false;
    if (!catalog_archive(paths, name, error))
        return false;

    /* The mark now keeps runs out. On NFS an open file would keep its directory. */
    fd_clear(&no_runs);
    return catalog_delete(paths, name, error);
}
