#include "launcher/task/losses.h"

#include <string.h>

#include "launcher/delegate/worker_process.h"
#include "launcher/store/runs.h"
#include "launcher/task/merges.h"
#include "launcher/task/progress.h"
#include "launcher/task/submodules.h"
#include "launcher/worker/jobs.h"
#include "policy/base/text.h"
#include "policy/git/disk.h"

#define NAMES_SHOWN 3U
#define COMMIT_LIMIT "--max-count=10000"

typedef struct {
    const Removal *removal;
    const char *project;
    GString *text;
    GPtrArray *checkouts; /* the real paths of those that go; it grows as they are looked at */
    GPtrArray *committed; /* paths whose held version is in HEAD, whatever the host has */
} Losses;

/* Adds "2 uncommitted files (", and so on. */
static GString *begin_loss(Losses *self, unsigned count, const char *what)
{
    g_string_append_printf(self->text, "%s%u %s%s (", self->text->len ? ", " : "", count, what,
                           count == 1 ? "" : "s");
    return self->text;
}

static void note_paths(Losses *self, const GPtrArray *paths, const char *what)
{
    for (guint i = 0; i < MIN(paths->len, NAMES_SHOWN); i++)
        g_string_append_printf(i == 0 ? begin_loss(self, paths->len, what) : self->text, "%s%s",
                               i == 0 ? "" : ", ", (const char *)paths->pdata[i]);
    if (paths->len > 0)
        g_string_append(self->text, paths->len > NAMES_SHOWN ? ", ...)" : ")");
}

static bool has_path(GPtrArray *paths, const char *path, guint *index)
{
    return g_ptr_array_find_with_equal_func(paths, path, g_str_equal, index);
}

/* The commits that `git rev-list` finds with these arguments; or NULL. */
static GStrv list_commits(const HostGit *git, const char *const *revisions, GError **error)
{
    g_auto(GStrv) arguments =
        program_join(GIT_ARGUMENTS("rev-list", COMMIT_LIMIT, "--ignore-missing"), revisions);
    g_autofree char *ids = host_git_text(git, (const char *const *)arguments, error);

    return ids ? g_strsplit(ids, "\n", -1) : NULL;
}

/* Work that no other branch, tag or remote-tracking branch has. */
static bool note_unmerged(Losses *self, const HostGit *git, const char *revision, const char *where,
                          GError **error)
{
    const Removal *removal = self->removal;
    g_autofree char *without =
        g_strconcat("--exclude=", removal->branch ? removal->task->branch : "", NULL);
    const char *const *others = GIT_ARGUMENTS(without, "--branches", "--tags", "--remotes");
    g_auto(GStrv) revisions = program_join(GIT_ARGUMENTS(revision, "--not"), others);
    g_auto(GStrv) commits = list_commits(git, (const char *const *)revisions, error);

    if (commits && *commits && !merges_contain(git, others, revision))
        g_string_append_printf(begin_loss(self, g_strv_length(commits), "unmerged commit"), "%s)",
                               where);
    return commits != NULL;
}

/* How many of the commits the repository at the same place in the main checkout has. */
static guint count_in_main(const Losses *self, const char *inside, GStrv commits)
{
    const char *common_dir = self->removal->task->common_dir;
    g_autofree char *main_top = git_config_worktree(common_dir) ?: g_path_get_dirname(common_dir);
    g_autofree char *twin = path_resolve(main_top, inside);
    g_autoptr(HostGit) git = path_type(twin, ".git") && !path_below(twin, self->project)
                                 ? host_git_new(twin, NULL)
                                 : NULL;
    g_auto(GStrv) revisions =
        program_join(GIT_ARGUMENTS("--no-walk"), (const char *const *)commits);
    g_auto(GStrv) found = git ? list_commits(git, (const char *const *)revisions, NULL) : NULL;

    return found ? g_strv_length(found) : 0;
}

/* For a submodule or another repository, whose history goes with the task. */
static bool note_unpushed(Losses *self, const HostGit *git, GError **error)
{
    const char *inside = path_below(git->program.dir, self->project);
    g_autofree char *tag = host_git_text(git, GIT_ARGUMENTS("tag", "--points-at", "HEAD"), NULL);
    /* A clone of a release has that commit in no remote-tracking branch. */
    g_auto(GStrv) commits =
        list_commits(git,
                     GIT_ARGUMENTS(tag && *tag ? "--branches" : "HEAD", "--branches", "refs/stash",
                                   "--not", "--remotes"),
                     error);
    guint count =
        commits && *commits ? g_strv_length(commits) - count_in_main(self, inside, commits) : 0;

    if (count > 0)
        g_string_append_printf(begin_loss(self, count, "unpushed commit"), "%s)", inside);
    return commits != NULL;
}

static bool note_checkout(Losses *self, const char *top, GError **error)
{
    g_autoptr(HostGit) git = host_git_new(top, error);
    g_autoptr(GPtrArray) files =
        git ? progress_files(git, self->removal->workspace, self->checkouts, error) : NULL;
    g_autoptr(GPtrArray) submodules = files ? submodules_list(git, error) : NULL;
    g_autofree char *git_dir = git_dir_of_checkout(top);

    if (!submodules)
        return false;
    for (guint i = 0, index; i < self->committed->len; i++)
        if (has_path(files, self->committed->pdata[i], &index))
            g_ptr_array_remove_index(files, index);
    note_paths(self, files, "uncommitted file");
    for (guint i = 0; i < submodules->len; i++) {
        g_autofree char *submodule = path_resolve(top, submodules->pdata[i]);

        if (path_below(submodule, top) && path_type(submodule, ".git"))
            g_ptr_array_add(self->checkouts, g_steal_pointer(&submodule));
    }
    if (!git_dir || !path_type(git_dir, "commondir"))
        return note_unpushed(self, git, error);
    return host_git_run(git, GIT_ARGUMENTS("symbolic-ref", "--quiet", "HEAD"), NULL, NULL, NULL) ==
               0 ||
           note_unmerged(self, git, "HEAD", "on a detached HEAD", error);
}

static void note_worktree(Losses *self, const char *entry)
{
    g_autofree char *pointer = git_pointer_follow(entry, "gitdir", "");
    g_autofree char *top = g_path_get_dirname(pointer);

    if (path_type(entry, "locked"))
        g_string_append_printf(begin_loss(self, 1, "locked worktree"), "%s)", top);
    if (path_type(top, ".git"))
        g_ptr_array_add(self->checkouts, g_steal_pointer(&top));
}

static bool note_held(Losses *self, GError **error)
{
    const Work work = {held_worth_work, WORK_READS, .workspace = self->removal->workspace};
    g_autoptr(GPtrArray) changes =
        runs_have_held(work.workspace) ? worker_run_for_words(&work, error) : g_ptr_array_new();
    g_autoptr(GPtrArray) paths = g_ptr_array_new();

    for (guint i = 0; changes && i < changes->len; i++) {
        const char *word = changes->pdata[i];
        const char *inside = path_below(word + 1, self->project);

        if (*word == HELD_COMMITTED && inside)
            g_ptr_array_add(self->committed, g_strdup(inside));
        else if (*word == HELD_WORK &&
                 !(inside && progress_is_made_by_tools(self->removal->workspace, inside)))
            g_ptr_array_add(paths, (char *)(inside ?: word + 1));
    }
    note_paths(self, paths, "held change");
    return changes != NULL;
}

char *losses_describe(const Removal *removal, GError **error)
{
    g_autoptr(GString) text = g_string_new(NULL);
    g_autoptr(GPtrArray) checkouts = g_ptr_array_new_with_free_func(g_free);
    g_autoptr(GPtrArray) committed = g_ptr_array_new_with_free_func(g_free);
    Losses self = {removal, removal->workspace->project, text, checkouts, committed};

    if (!note_held(&self, error))
        return NULL;
    for (guint i = 0; i < removal->entries->len; i++)
        note_worktree(&self, removal->entries->pdata[i]);
    for (guint i = 0, first; i < checkouts->len; i++)
        if (has_path(checkouts, checkouts->pdata[i], &first) && first == i &&
            !note_checkout(&self, checkouts->pdata[i], error))
            return NULL;
    if (removal->branch &&
        !note_unmerged(&self, removal->git, removal->branch, removal->task->branch, error))
        return NULL;
    return g_strdup(text->str);
}
