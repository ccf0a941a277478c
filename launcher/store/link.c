#include "launcher/store/link.h"

#include <errno.h>
#include <string.h>
#include <unistd.h>

#include "launcher/store/paths.h"
#include "policy/base/path.h"
#include "policy/base/text.h"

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

    if (g_strcmp0(path_below(link, paths->links_dir), workspace->name) == 0)
        return true;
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

bool link_make(const Workspace *workspace, GError **error)
{
    g_autofree char *parent = g_path_get_dirname(workspace->link);

    if (!store_make_dir(parent, error))
        return false;
    if (symlink(workspace->project, workspace->link) < 0 && errno != EEXIST)
        return text_fail_errno(error, "make the link %s", workspace->link);
    return link_state(workspace) == LINK_INTACT ||
           text_fail(error,
                     "use workspace %s: %s is not a link to %s; move it away, and wsfs makes the "
                     "link again",
                     workspace->name, workspace->link, workspace->project);
}

bool link_remove(const char *link, GError **error)
{
    return unlink(link) == 0 || errno == ENOENT ||
           text_fail_errno(error, "remove the link %s", link);
}
