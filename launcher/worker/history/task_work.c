#include "launcher/worker/history/task_work.h"

#include <string.h>

#include "launcher/store/worktree.h"
#include "launcher/worker/held_list.h"
#include "launcher/worker/history/load.h"
#include "launcher/worker/history/results.h"
#include "policy/base/text.h"

static char *find_base(const HostGit *git, const Task *task, GError **error)
{
    g_auto(GStrv) targets = task_targets(task);
    g_auto(GStrv) listing = program_join(GIT_ARGUMENTS("rev-list", "--no-walk", "--ignore-missing"),
                                         (const char *const *)targets);
    g_autofree char *lines = host_git_text(git, (const char *const *)listing, error);

    if (!lines)
        return NULL;

    /* With several others, git finds the base with a merge of them all. */
    g_auto(GStrv) tips = g_strsplit(lines, "\n", -1);
    g_auto(GStrv) arguments =
        program_join(GIT_ARGUMENTS("merge-base", "HEAD"), (const char *const *)tips);
    return host_git_text(git, (const char *const *)arguments, error);
}

static bool is_in_target(const HostGit *git, const Task *task, const char *commit)
{
    return host_git_run(git,
                        GIT_ARGUMENTS("merge-base", "--is-ancestor", commit, task_target(task)),
                        NULL, NULL, NULL) == 0;
}

/* What a run has committed of a held file counts, and not the older one on the disk. */
static void leave_out_held(GPtrArray *paths, const Workspace *workspace)
{
    g_autoptr(GPtrArray) held = held_list(workspace);
    guint found;

    for (guint i = 0; i < held->len; i++) {
        const char *path =
            path_below(((const HeldChange *)held->pdata[i])->entry->path, workspace->project);

        if (path && g_ptr_array_find_with_equal_func(paths, path, g_str_equal, &found))
            g_ptr_array_remove_index(paths, found);
    }
}

typedef struct {
    const char *project;
    GHashTable *unseen; /* paths from the project that git overlooks, and no run has changed yet */
    GPtrArray *paths;
} Overlooked;

static void take_overlooked(const LogRecord *record, void *data)
{
    Overlooked *overlooked = data;
    const char *path = path_below(record->path, overlooked->project);

    if (path && g_hash_table_remove(overlooked->unseen, path))
        g_ptr_array_add(overlooked->paths, g_strdup(path));
}

/* An ignored file is work only if a run has changed it. The user's own may well be secrets. */
static bool add_overlooked(GPtrArray *paths, const HostGit *git, const Timeline *timeline,
                           GError **error)
{
    g_autoptr(GPtrArray) repositories = g_ptr_array_new_with_free_func(g_free);
    g_autoptr(GPtrArray) all = worktree_files(git, timeline->workspace, repositories, error);
    g_autoptr(GHashTable) unseen = g_hash_table_new(g_str_hash, g_str_equal);
    Overlooked overlooked = {timeline->workspace->project, unseen, paths};

    if (!all)
        return false;
    for (guint i = 0; i < all->len; i++)
        g_hash_table_add(unseen, all->pdata[i]);
    for (guint i = 0; i < paths->len; i++)
        g_hash_table_remove(unseen, paths->pdata[i]);
    if (g_hash_table_size(unseen) == 0)
        return true;
    records_visit(timeline, take_overlooked, &overlooked);

    /* It may have had another name then. */
    g_autoptr(GHashTable) results = results_load(timeline);
    for (guint i = 0; i < all->len; i++)
        if (g_hash_table_contains(unseen, all->pdata[i]) &&
            results_have(results, timeline, all->pdata[i]))
            g_ptr_array_add(paths, g_strdup(all->pdata[i]));
    return true;
}

static char *take_snapshot(HostGit *git, const Timeline *timeline, unsigned *uncommitted,
                           GError **error)
{
    g_autoptr(GPtrArray) paths = worktree_files(git, timeline->workspace, NULL, error);

    if (!paths)
        return NULL;
    leave_out_held(paths, timeline->workspace);
    *uncommitted = paths->len;
    if (!add_overlooked(paths, git, timeline, error))
        return NULL;
    leave_out_held(paths, timeline->workspace);
    return worktree_snapshot(git, timeline->git, paths, g_getenv("TMPDIR"), error);
}

/* NULL if a name lies outside the project. */
static GStrv make_pathspecs(const char *project, char *const *names)
{
    g_autoptr(GStrvBuilder) pathspecs = g_strv_builder_new();

    g_strv_builder_add(pathspecs, "--");
    for (char *const *name = names; name && *name; name++) {
        const char *path = path_below(*name, project);

        if (!path)
            return NULL;

        g_autofree char *pathspec = g_strconcat(":(top,literal)", path, NULL);
        g_strv_builder_add(pathspecs, pathspec);
    }
    return g_strv_builder_end(pathspecs);
}

bool task_work_find(const Timeline *timeline, char *const *names, TaskWork **found, GError **error)
{
    const Workspace *workspace = timeline->workspace;
    g_auto(GStrv) pathspecs = make_pathspecs(workspace->project, names);
    g_autoptr(Task) task = NULL;

    if (!task_read(workspace, &task, error))
        return false;
    if (!task || !timeline->git || !pathspecs)
        return true;

    g_autoptr(TaskWork) work = g_new0(TaskWork, 1);
    g_autoptr(HostGit) git = host_git_new(workspace->project, error);
    if (!git || !(work->base = find_base(git, task, error)))
        return false;
    work->base_is_foreign = !is_in_target(git, task, work->base);
    work->fork = task->fork ?: store_intern(g_strdup(work->base));

    g_autofree char *snapshot = take_snapshot(git, timeline, &work->uncommitted, error);
    if (!snapshot)
        return false;

    /* Without a work tree, no attribute of the run's can pass a text off as binary. */
    work->patch = patch_new_empty();
    work->patch->range =
        program_join(GIT_ARGUMENTS(work->base, snapshot), (const char *const *)pathspecs);
    work->patch->git = host_git_new_bare(timeline->git->common_dir, workspace->project, error);
    if (!work->patch->git)
        return false;
    host_git_borrow(work->patch->git, timeline->git->common_dir, g_getenv("TMPDIR"));
    *found = g_steal_pointer(&work);
    return true;
}

void task_work_free(TaskWork *work)
{
    g_clear_pointer(&work->patch, patch_free);
    g_free(work->base);
    g_free(work);
}

char *task_work_doubt(const TaskWork *work)
{
    if (!work->base_is_foreign)
        return NULL;
    return g_strdup_printf(
        "the work is measured from commit %.12s, which only a remote's branch has", work->base);
}

static void clear_change(void *data)
{
    g_free(((TaskChange *)data)->path);
}

GArray *task_work_changes(const TaskWork *work, GError **error)
{
    g_auto(GStrv) arguments = program_join(GIT_ARGUMENTS("diff-tree", "-r", "-z", "--no-renames"),
                                           (const char *const *)work->patch->range);
    g_autoptr(GPtrArray) words =
        host_git_words(work->patch->git, (const char *const *)arguments, error);

    if (!words)
        return NULL;

    /* Each is ":MODE MODE ID ID STATUS", and then the path. */
    GArray *changes = g_array_new(FALSE, FALSE, sizeof(TaskChange));
    g_array_set_clear_func(changes, clear_change);
    for (guint i = 0; i + 1 < words->len; i += 2) {
        TaskChange change = {.path = g_strdup(words->pdata[i + 1])};
        char *rest;

        change.before = (mode_t)g_ascii_strtoull((const char *)words->pdata[i] + 1, &rest, 8);
        change.after = (mode_t)g_ascii_strtoull(rest, NULL, 8);
        g_array_append_val(changes, change);
    }
    return changes;
}

GHashTable *task_work_brought(const TaskWork *work)
{
    GHashTable *paths = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    g_autoptr(GPtrArray) words =
        host_git_words(work->patch->git,
                       GIT_ARGUMENTS("diff-tree", "-t", "-z", "--no-renames", "--name-only",
                                     work->fork, work->base),
                       NULL);

    for (guint i = 0; words && i < words->len; i++)
        g_hash_table_add(paths, g_strdup(words->pdata[i]));
    return paths;
}
