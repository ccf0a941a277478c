#include "policy/git/layout.h"

#include <string.h>
#include <unistd.h>

#include "policy/base/text.h"
#include "policy/git/disk.h"
#include "policy/git/refs/read.h"
#include "policy/git/repo.h"

#define ALTERNATES_DEPTH 5 /* git's own limit */
#define SHORT_ID 7

/* A worktree's entry must lie in the repository that it names, and name the worktree in turn. */
static bool check_entry(const GitLayout *layout, GError **error)
{
    g_autofree char *entries = g_build_filename(layout->common_dir, "worktrees", NULL);
    g_autofree char *parent = g_path_get_dirname(layout->git_dir);
    g_autofree char *written = git_pointer_read(layout->git_dir, "gitdir", "");
    g_autofree char *named = g_path_get_dirname(written ? written : ".");
    g_autofree char *top = path_resolve(layout->git_dir, named);

    if (!g_str_equal(parent, entries))
        return text_fail(error, "read %s/commondir: it names %s, which does not hold this worktree",
                         layout->git_dir, layout->common_dir);
    if (!written || !g_str_equal(top, layout->top))
        return text_fail(error,
                         "follow %s/.git: %s belongs to another worktree; if you moved this one, "
                         "run `git worktree repair` in it",
                         layout->top, layout->git_dir);
    return true;
}

/* The nearest directory at or above `dir` that has a `.git`, or NULL. */
static char *find_top(const char *dir)
{
    char *top = g_strdup(dir);

    while (!path_type(top, ".git")) {
        char *parent = g_str_equal(top, "/") ? NULL : g_path_get_dirname(top);

        g_free(top);
        top = parent;
        if (!top)
            break;
    }
    return top;
}

static bool is_submodule_of(const char *outer_top, const char *git_dir)
{
    g_autofree char *outer = git_dir_of_checkout(outer_top);
    const char *rest = outer ? path_below(git_dir, outer) : NULL;

    return rest && g_str_has_prefix(rest, "modules/");
}

/*
 * A git directory outside the checkout is mounted on the word of `.git`, so it has to agree.
 * `git init --separate-git-dir` records no way back; that passes only where no other checkout has a
 * claim on either end.
 */
static bool check_owner(const GitLayout *layout, GError **error)
{
    if (path_below(layout->git_dir, layout->top))
        return true;

    g_autofree char *worktree = git_config_worktree(layout->git_dir);
    g_autofree char *parent = g_path_get_dirname(layout->top);
    g_autofree char *outer = find_top(parent);
    g_autofree char *bare = git_config_get(layout->git_dir, "core.bare");
    bool agrees;

    if (worktree)
        agrees = g_str_equal(worktree, layout->top);
    else if (outer)
        agrees = is_submodule_of(outer, layout->git_dir);
    else
        agrees = (!bare || g_str_equal(bare, "false")) &&
                 !g_str_has_suffix(layout->git_dir, "/.git") && !strstr(layout->git_dir, "/.git/");
    return agrees || text_fail(error,
                               "follow %s/.git: %s does not name this checkout as its own; if it "
                               "is, run `git config core.worktree \"$PWD\"` at its top",
                               layout->top, layout->git_dir);
}

/* Whether `dir` is the `objects` of a repository, or holds only what an object store does. */
static bool is_object_dir(const char *dir)
{
    g_autofree char *parent = g_path_get_dirname(dir);

    if (g_str_has_suffix(dir, "/objects") && git_is_repository(parent))
        return true;
    if (path_type(dir, "pack") != S_IFDIR)
        return false;

    g_autoptr(GDir) listing = g_dir_open(dir, 0, NULL);
    const char *name = NULL;
    while (listing && (name = g_dir_read_name(listing))) {
        bool fan_out = strlen(name) == 2 && g_ascii_isxdigit(name[0]) && g_ascii_isxdigit(name[1]);

        if (!fan_out && !g_str_equal(name, "pack") && !g_str_equal(name, "info"))
            return false;
    }
    return listing != NULL;
}

static bool add_alternates(GPtrArray *found, const char *objects, int depth, GError **error)
{
    g_autofree char *file = g_build_filename(objects, "info/alternates", NULL);
    g_autoptr(GBytes) content = git_file_read(file, GIT_FILE_LIMIT);
    g_auto(GStrv) paths = git_alternates_parse(content);

    for (char **path = paths; *path && depth <= ALTERNATES_DEPTH; path++) {
        g_autofree char *dir = path_resolve(objects, *path);

        /* Git goes on without one that is missing. */
        if (access(dir, F_OK) < 0 ||
            g_ptr_array_find_with_equal_func(found, dir, g_str_equal, NULL))
            continue;
        if (!is_object_dir(dir))
            return text_fail(error, "read %s: %s is not an object directory; remove that line",
                             file, dir);
        g_ptr_array_add(found, g_strdup(dir));
        if (!add_alternates(found, dir, depth + 1, error))
            return false;
    }
    return true;
}

static bool find_alternates(GitLayout *layout, GError **error)
{
    g_autoptr(GPtrArray) found = g_ptr_array_new_with_free_func(g_free);
    char *own = path_resolve(layout->common_dir, "objects");

    g_ptr_array_add(found, own);
    if (!add_alternates(found, own, 0, error))
        return false;
    g_ptr_array_add(found, NULL);
    layout->alternates = g_strdupv((char **)found->pdata + 1);
    return true;
}

static bool find_directories(GitLayout *layout, GError **error)
{
    layout->git_dir = git_dir_of_checkout(layout->top);
    if (!layout->git_dir)
        return text_fail(error,
                         "read %s/.git: it holds no line `gitdir: PATH`; repair it, or remove it "
                         "if this is no checkout",
                         layout->top);

    bool linked = path_type(layout->git_dir, "commondir");
    layout->common_dir =
        linked ? git_pointer_follow(layout->git_dir, "commondir", "") : g_strdup(layout->git_dir);

    /* Git would look further up, but a damaged repository must not widen the workspace. */
    if (!layout->common_dir || !path_type(layout->git_dir, "HEAD") ||
        !git_is_repository(layout->common_dir))
        return text_fail(error,
                         "follow %s/.git: %s is not a git directory; repair it, or remove "
                         "the .git if this is no checkout",
                         layout->top, layout->git_dir);
    return linked ? check_entry(layout, error) : check_owner(layout, error);
}

bool git_layout_find(const char *dir, GitLayout **layout, GError **error)
{
    g_autoptr(GitLayout) found = g_new0(GitLayout, 1);

    *layout = NULL;
    found->top = find_top(dir);
    if (!found->top)
        return true;
    if (!find_directories(found, error) || !find_alternates(found, error))
        return false;
    *layout = g_steal_pointer(&found);
    return true;
}

void git_layout_free(GitLayout *layout)
{
    if (!layout)
        return;
    g_free(layout->top);
    g_free(layout->git_dir);
    g_free(layout->common_dir);
    g_strfreev(layout->alternates);
    g_free(layout);
}

char *git_layout_branch(const GitLayout *layout)
{
    g_autofree char *head = git_ref_read(layout->git_dir, "HEAD");

    if (head && git_starts_with_id(head, SHORT_ID))
        return g_strndup(head, SHORT_ID);
    return head ? g_strdup(path_below(head, GIT_SYMBOLIC "refs/heads")) : NULL;
}

GStrv git_user_files(const char *home)
{
    g_autofree char *dir = g_strdup(home);
    g_autoptr(GitRepo) user = git_repo_read_user(&(GitSite){.workspace = dir, .home = dir});
    g_autoptr(GStrvBuilder) files = g_strv_builder_new();

    for (unsigned i = 0, first; i < user->named->len; i++) {
        const char *path = user->named->pdata[i];

        g_ptr_array_find_with_equal_func(user->named, path, g_str_equal, &first);
        if (first == i && g_file_test(path, G_FILE_TEST_IS_REGULAR))
            g_strv_builder_add(files, path);
    }
    return g_strv_builder_end(files);
}
