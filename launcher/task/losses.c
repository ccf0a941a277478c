#include "launcher/task/losses.h"

#include <fcntl.h>
#include <string.h>

#include "launcher/delegate/worker_process.h"
#include "launcher/store/runs.h"
#include "launcher/store/subtree.h"
#include "launcher/task/merges.h"
#include "launcher/worker/jobs.h"
#include "policy/base/file.h"
#include "policy/base/text.h"
#include "policy/git/disk.h"

#define COMPARED_SIZE ((size_t)1024 * 1024)
#define NAMES_SHOWN 3U
#define COMMIT_LIMIT "--max-count=10000"

typedef struct {
    const Removal *removal;
    const char *project;
    GString *text;
    GPtrArray *repositories; /* checkouts and bare ones that go, and are yet to be looked at */
    GHashTable *seen;        /* those that have been, and their git directories */
    GPtrArray *committed;    /* paths whose held version is in HEAD, whatever the host has */
    GKeyFile *made;          /* the task's files that can be copied or made again */
} Losses;

/* Adds "2 uncommitted files (a, b)", or the like. */
static void note(Losses *self, unsigned count, const char *what, const char *where)
{
    if (count > 0)
        g_string_append_printf(self->text, "%s%u %s%s (%s)", self->text->len ? ", " : "", count,
                               what, count == 1 ? "" : "s", where);
}

static void note_paths(Losses *self, const GPtrArray *paths, const char *what)
{
    g_autoptr(GString) names = g_string_new(NULL);

    for (guint i = 0; i < MIN(paths->len, NAMES_SHOWN + 1); i++)
        g_string_append_printf(names, "%s%s", i == 0 ? "" : ", ",
                               i == NAMES_SHOWN ? "..." : (const char *)paths->pdata[i]);
    note(self, paths->len, what, names->str);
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
        note(self, g_strv_length(commits), "unmerged commit", where);
    return commits != NULL;
}

/* `dir` is a checkout or a git directory. */
static char *find_git_dir(const char *dir)
{
    return path_type(dir, ".git") ? git_dir_of_checkout(dir) : g_strdup(dir);
}

/* Git would fail if the core.worktree of a submodule that was removed led nowhere. */
static HostGit *open_history(const Losses *self, const char *git_dir, GError **error)
{
    HostGit *git = host_git_new_bare(git_dir, self->project, error);

    if (git)
        host_git_set_variable(git, "GIT_WORK_TREE", git_dir);
    return git;
}

static char *path_in_main(const Losses *self, const char *inside)
{
    const char *common_dir = self->removal->task->common_dir;
    g_autofree char *main_top = git_config_worktree(common_dir) ?: g_path_get_dirname(common_dir);

    return path_resolve(main_top, inside);
}

/* Whether the main checkout has the same file at that place. */
static bool is_in_main(const Losses *self, const char *inside)
{
    g_autofree char *own = g_build_filename(self->project, inside, NULL);
    g_autofree char *twin = path_in_main(self, inside);
    g_autoptr(GBytes) ours = NULL, theirs = NULL;

    return !path_below(twin, self->project) &&
           file_read_path(twin, O_NOFOLLOW, COMPARED_SIZE, &theirs) == 0 &&
           file_read_path(own, O_NOFOLLOW, COMPARED_SIZE, &ours) == 0 &&
           g_bytes_equal(ours, theirs);
}

/* How many of the commits the repository at the same place in the main checkout has. */
static guint count_in_main(const Losses *self, const char *inside, GStrv commits)
{
    g_autofree char *twin = path_in_main(self, inside);
    g_autofree char *git_dir = find_git_dir(twin);

    if (!git_dir || !git_is_repository(git_dir) || path_below(twin, self->project))
        return 0;

    g_autoptr(HostGit) git = open_history(self, git_dir, NULL);
    g_auto(GStrv) revisions =
        program_join(GIT_ARGUMENTS("--no-walk"), (const char *const *)commits);
    g_auto(GStrv) found = git ? list_commits(git, (const char *const *)revisions, NULL) : NULL;
    return found ? g_strv_length(found) : 0;
}

/* For a submodule or another repository, whose history goes with the task. */
static bool note_unpushed(Losses *self, const char *git_dir, const char *inside, GError **error)
{
    g_autoptr(HostGit) git = open_history(self, git_dir, error);

    if (!git)
        return false;

    /* A clone may have tags, and be at one, whose commits no remote-tracking branch has. */
    g_autofree char *log = host_git_text(git, GIT_ARGUMENTS("log", "-g", "--format=%gs"), NULL);
    bool is_only_cloned = log && *log &&
                          !g_regex_match_simple("^(?!clone|checkout|reset|$)", log,
                                                G_REGEX_MULTILINE | G_REGEX_RAW, 0);
    g_auto(GStrv) commits = list_commits(
        git,
        GIT_ARGUMENTS(is_only_cloned ? "--branches" : "--all", "refs/stash", "--not", "--remotes"),
        error);

    if (commits && *commits)
        note(self, g_strv_length(commits) - count_in_main(self, inside, commits), "unpushed commit",
             inside);
    return commits != NULL;
}

/* A linked worktree shares all other refs. */
static bool note_own_refs(Losses *self, const HostGit *git, GError **error)
{
    g_autofree char *text = host_git_text(
        git, GIT_ARGUMENTS("for-each-ref", "--format=%(refname)", "refs/worktree"), error);
    g_auto(GStrv) refs = text ? g_strsplit(text, "\n", -1) : NULL;

    for (char **ref = refs; ref && *ref; ref++)
        if (!note_unmerged(self, git, *ref, *ref, error))
            return false;
    if (!refs || host_git_run(git, GIT_ARGUMENTS("symbolic-ref", "HEAD"), NULL, NULL, NULL) == 0)
        return refs != NULL;
    return note_unmerged(self, git, "HEAD", "on a detached HEAD", error);
}

static bool note_repository(Losses *self, const char *dir, GError **error)
{
    const char *inside = path_below(dir, self->project);
    g_autofree char *git_dir = find_git_dir(dir);

    if (!git_dir)
        return text_fail(error, "read %s/.git: it is damaged", dir);
    if (!g_hash_table_add(self->seen, g_strdup(dir)))
        return true;
    g_hash_table_add(self->seen, g_strdup(git_dir));
    if (!path_type(dir, ".git"))
        return note_unpushed(self, git_dir, inside, error);

    g_autoptr(HostGit) git = host_git_new(dir, error);
    g_autoptr(GPtrArray) files = git ? worktree_files_besides(git, self->removal->workspace,
                                                              self->made, self->repositories, error)
                                     : NULL;
    if (!files)
        return false;

    /* The index has more of a tracked file than its content on the disk. */
    g_autoptr(GHashTable) tracked = files->len > 0 ? worktree_tracked(git, self->project) : NULL;
    for (guint i = files->len; i-- > 0;)
        if (g_ptr_array_find_with_equal_func(self->committed, files->pdata[i], g_str_equal, NULL) ||
            (!g_hash_table_contains(tracked, files->pdata[i]) && is_in_main(self, files->pdata[i])))
            g_ptr_array_remove_index(files, i);
    note_paths(self, files, "uncommitted file");

    /* It may have put changes aside. */
    const char *operation = worktree_operation(git_dir);
    note(self, operation != NULL, "unfinished git command", operation);
    return path_type(git_dir, "commondir") ? note_own_refs(self, git, error)
                                           : note_unpushed(self, git_dir, inside, error);
}

static bool list_module(const char *path, mode_t type, void *paths)
{
    if (S_ISDIR(type) && g_str_has_suffix(path, "/objects"))
        g_ptr_array_add(paths, g_path_get_dirname(path));
    return true;
}

/* A worktree's git directory keeps the submodules that are no longer checked out. */
static bool note_modules(Losses *self, const char *entry, GError **error)
{
    g_autoptr(GPtrArray) paths = g_ptr_array_new_with_free_func(g_free);

    if (!subtree_walk(entry, "modules", list_module, paths, error))
        return false;
    for (guint i = 0; i < paths->len; i++) {
        g_autofree char *git_dir = g_build_filename(entry, paths->pdata[i], NULL);
        g_autofree char *inside = g_build_filename(".git", paths->pdata[i], NULL);

        if (git_is_repository(git_dir) && !g_hash_table_contains(self->seen, git_dir) &&
            !note_unpushed(self, git_dir, inside, error))
            return false;
    }
    return true;
}

static bool note_worktree(Losses *self, const char *entry, GError **error)
{
    g_autofree char *pointer = git_pointer_follow(entry, "gitdir", "");
    g_autofree char *top = g_path_get_dirname(pointer);

    note(self, path_type(entry, "locked") != 0, "locked worktree", top);
    if (path_type(top, ".git"))
        g_ptr_array_add(self->repositories, g_steal_pointer(&top));
    while (self->repositories->len > 0) {
        g_autofree char *dir = g_ptr_array_steal_index(self->repositories, 0);

        if (!note_repository(self, dir, error))
            return false;
    }
    return note_modules(self, entry, error);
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
                 !(inside && worktree_is_remade(self->removal->workspace, inside)))
            g_ptr_array_add(paths, (char *)(inside ?: word + 1));
    }
    note_paths(self, paths, "held change");
    return changes != NULL;
}

char *losses_describe(const Removal *removal, GError **error)
{
    g_autoptr(GString) text = g_string_new(NULL);
    g_autoptr(GPtrArray) repositories = g_ptr_array_new_with_free_func(g_free);
    g_autoptr(GHashTable) seen = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    g_autoptr(GPtrArray) committed = g_ptr_array_new_with_free_func(g_free);
    g_autoptr(GKeyFile) made = task_files_read(removal->workspace);
    Losses self = {removal, removal->workspace->project, text, repositories, seen, committed, made};

    task_files_forget_orphans(made);
    if (!note_held(&self, error))
        return NULL;
    for (guint i = 0; i < removal->entries->len; i++)
        if (!note_worktree(&self, removal->entries->pdata[i], error))
            return NULL;
    if (removal->branch &&
        !note_unmerged(&self, removal->git, removal->branch, removal->task->branch, error))
        return NULL;
    return g_strdup(text->str);
}
