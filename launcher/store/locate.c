#include "launcher/store/locate.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "launcher/store/link.h"
#include "policy/base/path.h"
#include "policy/base/text.h"
#include "policy/git/disk.h"
#include "policy/git/layout.h"

char *locate_real_dir(const char *directory, GError **error)
{
    g_autofree char *real = realpath(directory ? directory : ".", NULL);

    if (real && g_file_test(real, G_FILE_TEST_IS_DIR))
        return g_steal_pointer(&real);
    if (real)
        errno = ENOTDIR;
    if (directory)
        text_fail_errno(error, "find the directory %s", directory);
    else
        text_fail_errno(error, "find the current directory");
    return NULL;
}

/* Cuts the last name off an absolute path. False when that leaves the root. */
static bool step_up(char *path)
{
    *strrchr(path, '/') = '\0';
    return path[0] != '\0';
}

static bool is_same_file(const char *a, const char *b)
{
    struct stat first;
    struct stat second;

    return stat(a, &first) == 0 && stat(b, &second) == 0 && first.st_dev == second.st_dev &&
           first.st_ino == second.st_ino;
}

/* The directory as the caller spells it, symlinks kept. $PWD may be stale: check before use. */
static char *spell(const char *directory)
{
    const char *pwd = g_getenv("PWD");

    return g_canonicalize_filename(directory ? directory : ".", pwd && pwd[0] == '/' ? pwd : NULL);
}

/* The innermost link on the way to `spelled`. *inside is as for locate_by_link(). */
static bool find_link(const StorePaths *paths, const char *spelled, Workspace **workspace,
                      char **inside, GError **error)
{
    g_autofree char *prefix = g_strdup(spelled);

    do {
        struct stat st;

        if (lstat(prefix, &st) == 0 && !S_ISLNK(st.st_mode))
            continue;

        g_autofree char *link = link_locate(prefix);
        if (!catalog_find_by_link(paths, link, workspace, error))
            return false;
        if (*workspace)
            *inside = g_build_filename((*workspace)->project, spelled + strlen(prefix), NULL);
    } while (!*workspace && step_up(prefix));
    return true;
}

/* Also finds a link that another symlink leads to. *inside is `spelled` by way of the project. */
static bool reach_link(const StorePaths *paths, const char *spelled, Workspace **workspace,
                       char **inside, GError **error)
{
    g_autoptr(PathTrace) trace = path_trace("/", spelled, NULL, NULL);

    if (!find_link(paths, spelled, workspace, inside, error))
        return false;
    for (guint i = 0; !*workspace && i < trace->links->len; i++)
        if (!catalog_find_by_link(paths, trace->links->pdata[i], workspace, error))
            return false;
    if (*workspace && !*inside)
        *inside = g_strdup(trace->real);

    /* The trace takes a link that is gone as written. */
    return *workspace || find_link(paths, trace->real, workspace, inside, error);
}

bool locate_by_link(const StorePaths *paths, const char *directory, Workspace **workspace,
                    char **inside, GError **error)
{
    const char *given = directory ? directory : ".";
    g_autofree char *spelled = spell(directory);
    g_autofree char *real = realpath(given, NULL);
    g_autoptr(Workspace) found = NULL;
    g_autoptr(GError) cause = NULL;
    g_autofree char *in_project = NULL;

    *workspace = NULL;
    /* A stale $PWD that leads to some other directory says nothing about this one. */
    if (real && strcmp(spelled, real) == 0)
        return true;
    if (!reach_link(paths, spelled, &found, &in_project, &cause)) {
        bool stale =
            real && g_file_test(spelled, G_FILE_TEST_EXISTS) && !is_same_file(spelled, real);
        return stale || text_fail(error, "%s", cause->message);
    }
    if (!found)
        return true;

    bool leads_here = is_same_file(spelled, given);
    /* A repointed link still names its workspace, whose use then fails with the reason. */
    if (!real || is_same_file(in_project, given) || (leads_here && !found->archived)) {
        *workspace = g_steal_pointer(&found);
        *inside = g_steal_pointer(&in_project);
    }
    return true;
}

/* As git_layout_find(), without a repository that holds the whole home, such as for dotfiles. */
static bool find_layout(const StorePaths *paths, const char *dir, GitLayout **layout,
                        GError **error)
{
    if (!git_layout_find(dir, layout, error))
        return false;
    if (*layout && path_below(paths->home, (*layout)->top))
        g_clear_pointer(layout, git_layout_free);
    return true;
}

char *locate_repository(const char *directory)
{
    g_autofree char *dir = locate_real_dir(directory, NULL);
    g_autoptr(GitLayout) layout = NULL;

    if (dir && git_layout_find(dir, &layout, NULL) && layout)
        return g_strdup(layout->common_dir);
    return dir && git_is_repository(dir) ? g_steal_pointer(&dir) : NULL;
}

char *locate_checkout(const StorePaths *paths, const char *dir, GError **error)
{
    g_autoptr(GitLayout) layout = NULL;

    if (!find_layout(paths, dir, &layout, error))
        return NULL;
    return g_strdup(layout ? layout->top : dir);
}

static bool has_workspace(const StorePaths *paths, const char *project)
{
    g_autoptr(GPtrArray) names = catalog_names_of_project(paths, project);

    return names->len > 0;
}

/* The nearest directory from `dir` up to, but without, `top` that has a workspace; or NULL. */
static char *project_in_use(const StorePaths *paths, const char *dir, const char *top)
{
    g_autofree char *at = g_strdup(dir);

    for (; strlen(at) > strlen(top); step_up(at)) {
        if (has_workspace(paths, at))
            return g_steal_pointer(&at);
    }
    return NULL;
}

/* Only the host can register a worktree of the outer repository, or of one outside its tree. */
static bool is_registered_worktree(const GitLayout *inner, const GitLayout *outer)
{
    return strcmp(inner->git_dir, inner->common_dir) != 0 &&
           (strcmp(inner->common_dir, outer->common_dir) == 0 ||
            !path_below(inner->common_dir, outer->top));
}

/*
 * A run can make a repository in any subdirectory of its checkout. As a workspace of its own that
 * subdirectory would shed the checkout's anchored rules and guards, so it stays part of the
 * checkout.
 */
static char *enclosing_project(const StorePaths *paths, const GitLayout *inner, GError **error)
{
    g_autofree char *at = g_strdup(inner->top);

    while (step_up(at)) {
        g_autoptr(GitLayout) outer = NULL;

        if (!catalog_knows_project(paths, at))
            continue;
        if (!find_layout(paths, at, &outer, error))
            return NULL;
        if (!outer || strcmp(outer->top, at) != 0)
            continue;
        if (is_registered_worktree(inner, outer) || has_workspace(paths, inner->top))
            break;
        if (isatty(STDERR_FILENO))
            text_warn("%s is part of the workspace at %s; `wsfs create` gives it one of its own",
                      inner->top, at);
        return g_steal_pointer(&at);
    }
    return g_strdup(inner->top);
}

char *locate_project(const StorePaths *paths, const char *dir, GError **error)
{
    g_autoptr(GitLayout) layout = NULL;

    if (!find_layout(paths, dir, &layout, error))
        return NULL;
    if (!layout)
        return g_strdup(dir);

    /* Without this, a run that removed its own `.git` would next be given the checkout above. */
    char *in_use = project_in_use(paths, dir, layout->top);
    return in_use ? in_use : enclosing_project(paths, layout, error);
}
