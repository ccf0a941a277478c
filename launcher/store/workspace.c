#include "launcher/store/workspace.h"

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
    };

    return g_memdup2(&workspace, sizeof workspace);
}
