#include "launcher/store/workspace.h"

char *workspace_dir(const StorePaths *paths, const char *name)
{
    return g_build_filename(paths->state_dir, "workspaces", name, NULL);
}

Workspace *workspace_new(const StorePaths *paths, const char *name, const char *project,
                         const char *link)
{
    Workspace *workspace = g_new0(Workspace, 1);
    g_autofree char *dir = workspace_dir(paths, name);
    g_autofree char *digest = store_digest(dir);

    workspace->paths = (StorePaths){
        .home = g_strdup(paths->home),
        .config_dir = g_strdup(paths->config_dir),
        .data_dir = g_strdup(paths->data_dir),
        .links_dir = g_strdup(paths->links_dir),
        .state_dir = g_strdup(paths->state_dir),
        .runtime_dir = g_strdup(paths->runtime_dir),
    };
    workspace->name = g_strdup(name);
    workspace->project = g_strdup(project);
    workspace->link = link ? g_strdup(link) : g_build_filename(paths->links_dir, name, NULL);
    workspace->start = g_strdup("");
    workspace->home = g_build_filename(dir, "home", NULL);
    workspace->check_home = g_build_filename(dir, "check-home", NULL);
    workspace->check_dir = g_build_filename(dir, "checks", NULL);
    workspace->socket_dir = g_strdup_printf("%s/%.16s", paths->runtime_dir, digest);
    workspace->dir = g_steal_pointer(&dir);
    return workspace;
}

void workspace_free(Workspace *workspace)
{
    if (!workspace)
        return;
    store_paths_clear(&workspace->paths);
    g_free(workspace->name);
    g_free(workspace->project);
    g_free(workspace->link);
    g_free(workspace->start);
    g_free(workspace->dir);
    g_free(workspace->home);
    g_free(workspace->check_home);
    g_free(workspace->check_dir);
    g_free(workspace->socket_dir);
    g_free(workspace);
}
