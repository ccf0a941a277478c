#include "launcher/store/link.h"

#include <errno.h>
#include <string.h>
#include <unistd.h>

#include "launcher/store/paths.h"
#include "policy/base/file.h"
#include "policy/base/path.h"
#include "policy/base/text.h"

#define SCRIPT_LIMIT ((size_t)64 * 1024)
#define VENV_DEPTH 3

LinkState link_state(const Workspace *workspace)
{
    char target[PATH_MAX] = "";

    if (readlink(workspace->link, target, sizeof target - 1) < 0)
        return errno == EINVAL ? LINK_FOREIGN : LINK_MISSING;
    return strcmp(target, workspace->project) == 0 ? LINK_INTACT : LINK_FOREIGN;
}

char *link_locate(const char *path)
{
    g_autofree char *parent = g_path_get_dirname(path);
    g_autofree char *real_parent = path_resolve("/", parent);

    return g_build_filename(real_parent, strrchr(path, '/') + 1, NULL);
}

bool link_check_place(const Workspace *workspace, GError **error)
{
    const StorePaths *paths = &workspace->paths;
    const char *link = workspace->link;
    g_autofree char *located = link_locate(link);
    const struct {
        const char *dir;
        const char *what;
    } closed[] = {
        {workspace->project, "the project"},
        {paths->data_dir, "wsfs's store"},
        {paths->config_dir, "wsfs's configuration"},
        {paths->runtime_dir, "wsfs's runtime directory"},
    };

    if (strcmp(link, workspace->alias) == 0)
        return true;
    if (path_below(paths->home, paths->new_links_dir))
        return text_fail(error,
                         "links %s: runs see nothing else there, so it cannot hold the home; name "
                         "a directory of its own",
                         paths->new_links_dir);
    /* A run that could write a directory above the link may have swapped it for a symlink. */
    if (strcmp(located, link) != 0)
        return text_fail(error,
                         "use the link %s: a directory above it has become a symlink; put the "
                         "directory back, or archive workspace %s",
                         link, workspace->name);
    for (size_t i = 0; i < G_N_ELEMENTS(closed); i++) {
        if (path_below(link, closed[i].dir) || path_below(closed[i].dir, link))
            return text_fail(error, "make the link %s: it overlaps %s; choose another path", link,
                             closed[i].what);
    }
    return true;
}

bool link_has_alias(const Workspace *workspace)
{
    g_autofree char *target = g_file_read_link(workspace->alias, NULL);

    return strcmp(workspace->alias, workspace->link) == 0 ||
           g_strcmp0(target, workspace->link) == 0;
}

static bool make_alias(const Workspace *workspace, GError **error)
{
    if (link_has_alias(workspace))
        return true;
    if (g_file_test(workspace->alias, G_FILE_TEST_IS_SYMLINK) &&
        !link_remove(workspace->alias, error))
        return false;
    return symlink(workspace->link, workspace->alias) == 0 ||
           text_fail_errno(error, "make the link %s", workspace->alias);
}

bool link_make(const Workspace *workspace, GError **error)
{
    g_autofree char *parent = g_path_get_dirname(workspace->link);

    if (!store_make_dir(parent, error))
        return false;
    if (symlink(workspace->project, workspace->link) < 0 && errno != EEXIST)
        return text_fail_errno(error, "make the link %s", workspace->link);
    if (link_state(workspace) == LINK_INTACT)
        return make_alias(workspace, error);
    return text_fail(error,
                     "use workspace %s: %s is not a link to %s; move it away, and wsfs makes the "
                     "link again",
                     workspace->name, workspace->link, workspace->project);
}

bool link_remove(const char *link, GError **error)
{
    return unlink(link) == 0 || errno == ENOENT ||
           text_fail_errno(error, "remove the link %s", link);
}

static void warn_of_venvs_in(const Workspace *workspace, const char *dir, int depth)
{
    g_autofree char *script = g_build_filename(dir, "bin/activate", NULL);
    g_autofree char *in_link = g_strconcat(workspace->link, "/", NULL);
    g_autoptr(GBytes) content = NULL;

    if (path_type(dir, "pyvenv.cfg") && file_read_path(script, 0, SCRIPT_LIMIT, &content) == 0 &&
        strstr(g_bytes_get_data(content, NULL), in_link))
        text_warn("warning: the venv %s names the link %s in its scripts, and no longer works; "
                  "make it again",
                  dir, workspace->link);

    g_autoptr(GDir) listing = depth > 0 ? g_dir_open(dir, 0, NULL) : NULL;
    for (const char *name; listing && (name = g_dir_read_name(listing));) {
        g_autofree char *path = g_build_filename(dir, name, NULL);

        if (S_ISDIR(path_type(dir, name)))
            warn_of_venvs_in(workspace, path, depth - 1);
    }
}

void link_warn_of_venvs(const Workspace *workspace)
{
    warn_of_venvs_in(workspace, workspace->project, VENV_DEPTH);
}
