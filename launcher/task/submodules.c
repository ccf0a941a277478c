#include "launcher/task/submodules.h"

#include <fcntl.h>
#include <string.h>

#include "launcher/store/git.h"
#include "launcher/task/copy.h"
#include "policy/base/open.h"
#include "policy/base/text.h"
#include "policy/git/disk.h"

/* Of a git directory: its history and settings, without the state of its checkout. */
static const char *const SHARED_PARTS[] = {"HEAD",    "refs",    "packed-refs", "reftable",
                                           "shallow", "info",    "config",      "hooks",
                                           "lfs",     "objects", "git-crypt"};

/* A git directory that is copied, and the rules of its checkout and of the task. */
typedef struct {
    const char *dir;
    const Plan *source, *plan;
} Original;

static bool skips(const char *path, bool is_dir, const void *data)
{
    const Original *from = data;
    g_autofree char *whole = g_build_filename(from->dir, path, NULL);

    if (g_str_has_suffix(path, ".lock"))
        return true;

    /* The task lacks another checkout's files even without a rule. */
    const PolicySight in_task = policy_see(from->plan->policy, whole, is_dir);
    return policy_see(from->source->policy, whole, is_dir).access == POLICY_HIDDEN ||
           (in_task.access == POLICY_HIDDEN && in_task.rule->verb == RULE_HIDE);
}

static bool copy_parts(const Original *from, const char *to, const char *const *parts, size_t count,
                       GError **error)
{
    g_autoptr(GPtrArray) paths = g_ptr_array_new();
    g_auto(Fd) root = open_real("/", O_PATH);
    g_auto(Fd) dir = open_made_dir(root, to + 1, 0777);

    if (dir < 0)
        return text_fail_errno(error, "make %s", to);
    for (size_t i = 0; i < count; i++)
        g_ptr_array_add(paths, (char *)parts[i]);

    g_autoptr(GPtrArray) copied = copy_paths(&(Copy){from->dir, to, skips, from}, paths, error);
    return copied != NULL;
}

/* Where the task's git directory goes for one that the source has; NULL if that lies elsewhere. */
static char *place_git_dir(const Plan *source, const Plan *plan, const char *git_dir)
{
    const char *in_git = path_below(git_dir, source->git->git_dir);
    const char *in_tree = path_below(git_dir, source->git->top);

    if (in_git)
        return path_below(in_git, "modules") ? g_build_filename(plan->git->git_dir, in_git, NULL)
                                             : NULL;
    return in_tree ? g_build_filename(plan->git->top, in_tree, NULL) : NULL;
}

/* As `git submodule update` would leave the two. */
static bool connect_tree(const HostGit *outer, const char *top, const char *git_dir, GError **error)
{
    g_autofree char *there = path_relative(top, git_dir), *back = path_relative(git_dir, top);
    g_autofree char *file = g_build_filename(top, ".git", NULL);
    g_autofree char *pointer = g_strdup_printf("gitdir: %s\n", there);
    g_autofree char *config = g_build_filename(git_dir, "config", NULL);

    return g_str_equal(file, git_dir) ||
           (g_file_set_contents(file, pointer, -1, error) &&
            host_git_run(outer, GIT_ARGUMENTS("config", "--file", config, "core.worktree", back),
                         NULL, NULL, error) == 0);
}

static bool bring_below(const Plan *source, const Plan *plan, const char *top, GError **error);

/* `entry` is the submodule's "MODE ID STAGE\tPATH" in the index of the checkout `outer`. */
static bool bring(const Plan *source, const Plan *plan, const HostGit *outer, const char *entry,
                  GError **error)
{
    const char *id = entry + strlen(GIT_SUBMODULE_MODE), *path = strchr(entry, '\t') + 1;
    g_autofree char *commit = g_strndup(id, strcspn(id, " "));
    g_autofree char *top = g_build_filename(outer->program.dir, path, NULL);
    g_autofree char *from =
        g_build_filename(source->git->top, path_below(top, plan->git->top), NULL);
    g_auto(Fd) from_dir = open_real(from, O_PATH), top_dir = open_real(top, O_PATH | O_DIRECTORY);
    g_autofree char *original = from_dir >= 0 && top_dir >= 0 ? git_dir_of_checkout(from) : NULL;
    g_autofree char *git_dir =
        original && git_is_repository(original) ? place_git_dir(source, plan, original) : NULL;

    if (!git_dir || policy_see(source->policy, from, true).access == POLICY_HIDDEN)
        return true;

    g_autoptr(HostGit) there = host_git_new(from, error);
    if (!there)
        return false;
    if (host_git_run(there, GIT_ARGUMENTS("cat-file", "-e", commit), NULL, NULL, NULL) != 0) {
        text_warn("warning: %s lacks the commit that the task needs; run `git submodule update "
                  "--init` there",
                  from);
        return true;
    }
    if (!copy_parts(&(Original){original, source, plan}, git_dir, SHARED_PARTS,
                    G_N_ELEMENTS(SHARED_PARTS), error) ||
        !connect_tree(outer, top, git_dir, error))
        return false;

    g_autoptr(HostGit) git = host_git_new(top, error);
    if (git)
        host_git_allow_fetch(git);
    return git &&
           host_git_run(git, GIT_ARGUMENTS("checkout", "--quiet", "--force", "--detach", commit),
                        NULL, NULL, error) == 0 &&
           bring_below(source, plan, top, error);
}

static bool bring_below(const Plan *source, const Plan *plan, const char *top, GError **error)
{
    if (!path_type(top, ".gitmodules"))
        return true;

    g_autoptr(HostGit) git = host_git_new(top, error);
    g_autoptr(GPtrArray) index =
        git ? host_git_words(git, GIT_ARGUMENTS("ls-files", "-z", "--stage"), error) : NULL;
    for (guint i = 0; index && i < index->len; i++)
        if (g_str_has_prefix(index->pdata[i], GIT_SUBMODULE_MODE) &&
            !bring(source, plan, git, index->pdata[i], error))
            return false;
    return index != NULL;
}

bool submodules_bring(const Plan *source, const Plan *plan, GError **error)
{
    /* This filter looks for its keys in each worktree's own git directory. */
    static const char *const keys[] = {"git-crypt"};

    return copy_parts(&(Original){source->git->git_dir, source, plan}, plan->git->git_dir, keys, 1,
                      error) &&
           bring_below(source, plan, plan->git->top, error);
}
