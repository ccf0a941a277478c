#include "launcher/store/workspace.h"

#include "policy/base/path.h"
#include "policy/base/text.h"

char *workspace_dir(const StorePaths *paths, const char *name)
{
    return g_build_filename(paths->state_dir, "workspaces", name, NULL);
}

Workspace *workspace_new(const StorePaths *paths, const char *name, const char *project,
                         const char *link)
{
    const char *dir = store_intern(workspace_dir(paths, name));
    g_autofree char *digest = store_digest(dir);
    const Workspace workspace = {
        .paths = *paths,
        .name = g_intern_string(name),
        .project = g_intern_string(project),
        .link = store_intern(link ? g_strdup(link)
                                  : g_build_filename(paths->new_links_dir, name, NULL)),
        .alias = store_intern(g_build_filename(paths->links_dir, name, NULL)),
        .start = "",
        .dir = dir,
        .home = store_intern(g_build_filename(dir, "home", NULL)),
        .held = store_intern(g_build_filename(dir, "held", NULL)),
        .check_home = store_intern(g_build_filename(dir, "check-home", NULL)),
        .check_dir = store_intern(g_build_filename(dir, "checks", NULL)),
        .socket_dir = store_intern(g_strdup_printf("%s/%.16s", paths->runtime_dir, digest)),
        .caches = store_intern(g_build_filename(dir, "caches", NULL)),
        .local_caches =
            store_intern(g_strdup_printf("%s/%.16s-caches", paths->runtime_dir, digest)),
    };

    return g_memdup2(&workspace, sizeof workspace);
}

char *workspace_real_path(const Workspace *workspace, const char *given)
{
    g_autofree char *start = g_build_filename(workspace->project, workspace->start, NULL);
    g_autofree char *path = g_canonicalize_filename(given, start);
    g_autofree char *dir = g_path_get_dirname(path), *name = g_path_get_basename(path);

    if (path_below(path, workspace->project))
        return g_steal_pointer(&path);
    if (path_below(path, workspace->link))
        return g_canonicalize_filename(path_below(path, workspace->link), workspace->project);

    g_autofree char *real = path_resolve("/", dir);
    return g_build_filename(real, name, NULL);
}
