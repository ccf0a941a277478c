#include "policy/git/worktree.h"

#include "policy/base/text.h"
#include "policy/git/disk.h"
#include "policy/git/guard.h"
#include "policy/git/shown.h"

static bool is_writable_on_host(const Table *table, const char *path)
{
    g_auto(Match) match;

    table_walk(table, path, false, &match);
    return match_shows_host(&match) && match.access == POLICY_RW;
}

/* `git worktree repair` on the host writes that file, and `git worktree remove` deletes its
 * directory. */
static bool may_be_tree(GitDiscovery *git, const char *dot_git, const char *entry)
{
    g_autofree char *top = g_path_get_dirname(dot_git);
    g_autofree char *git_dir = git_dir_of_checkout(top);
    g_autofree char *real = path_resolve("/", dot_git);
    g_auto(GitEnd) end = git_end_by_disk(git, dot_git, false);

    return g_str_equal(real, dot_git) && !(end.rights.denied & MAY_WRITE) &&
           (!path_type(dot_git, "") || g_strcmp0(git_dir, entry) == 0);
}

const char *git_worktree_check_pointer(GitDiscovery *git, const Table *table, const GitPath *at,
                                       GBytes *content, GBytes **replacement)
{
    g_autofree char *entry = git_path_entry(at);
    g_autofree char *written = git_pointer_parse(content, "");

    if (g_bytes_get_size(content) == 0)
        return NULL;
    if (git_is_named(at->path, "commondir"))
        return g_strcmp0(written, "../..") == 0 ? NULL : "it does not lead to this repository";

    g_autofree char *meant = written ? git_meant_at_link(&git->site, entry, written) : NULL;
    if (!meant || !g_str_has_suffix(meant, "/.git"))
        return "it names no .git";

    bool on_host = is_writable_on_host(table, meant);
    if (on_host && !may_be_tree(git, meant, entry))
        return "it names a tree that is not free for it";
    *replacement = git_pointer_format(
        on_host || path_below(meant, GIT_SANDBOX_ONLY) ? "" : GIT_SANDBOX_ONLY, meant);
    return NULL;
}

static bool has_target(const GitRepo *repo, const char *path)
{
    for (unsigned i = 0; i < repo->targets->len; i++)
        if (g_str_equal(g_array_index(repo->targets, GitTarget, i).path, path))
            return true;
    return false;
}

const char *git_worktree_check_tree(const GitSite *site, const char *top, const GitPath *entry)
{
    g_autofree char *common_dir = git_path_git_dir(entry);
    g_autofree char *checkout = g_path_get_dirname(common_dir);
    g_autoptr(GitRepo) with = git_repo_read_pair(site, top, entry->path);
    g_autoptr(GitRepo) without = git_repo_read_pair(site, NULL, entry->path);

    /* Elsewhere it would outlast that checkout, which could then be swapped for a symlink. */
    if (!entry->own && !path_below(top, checkout))
        return "a nested repository's worktree has to lie in its checkout";
    /* Until now they were ordinary files, which the run may have written. */
    for (unsigned i = 0; i < with->targets->len; i++) {
        const char *path = g_array_index(with->targets, GitTarget, i).path;

        if (!has_target(without, path) && path_type(path, ""))
            return "git would take hooks from files that are there already";
    }
    return with->unreadable ? "the repository's settings cannot be read" : NULL;
}
