#include "launcher/store/store.h"

#include <stdlib.h>
#include <string.h>

#include "launcher/store/link.h"
#include "launcher/store/locate.h"
#include "launcher/store/task.h"
#include "policy/base/fd.h"
#include "policy/base/text.h"

#define BASE_NAME_LIMIT 40

/* "my-app-3f9c1e": the directory's name, and a digest of its path. Successors end in "-2", "-3". */
static char *automatic_name(const char *project, unsigned generation)
{
    g_autofree char *digest = store_digest(project);
    g_autofree char *stem = catalog_make_name(strrchr(project, '/') + 1, BASE_NAME_LIMIT);
    GString *name = g_string_new(NULL);

    g_string_printf(name, "%s-%.6s", *stem ? stem : "project", digest);
    if (generation > 1)
        g_string_append_printf(name, "-%u", generation);
    return g_string_free(name, FALSE);
}

/* The name of a "-2" or later that is in use, though one before it was archived and deleted. */
static char *find_successor(const StorePaths *paths, const char *project)
{
    g_autoptr(GPtrArray) names = catalog_names_of_project(paths, project);

    for (guint i = 0; i < names->len; i++) {
        const char *dash = strrchr(names->pdata[i], '-');
        unsigned generation = dash ? (unsigned)strtoul(dash + 1, NULL, 10) : 1;
        g_autofree char *name = automatic_name(project, generation);

        if (strcmp(name, names->pdata[i]) == 0)
            return g_steal_pointer(&name);
    }
    return NULL;
}

/*
 * The project's own workspace, or with *stored false a draft of it. Names that are archived or
 * belong to another project are passed over; `history` takes the last archived one over a draft.
 */
static Workspace *find_automatic(const StorePaths *paths, const char *project, bool history,
                                 bool *stored, GError **error)
{
    g_autoptr(Workspace) retired = NULL;

    for (unsigned generation = 1;; generation++) {
        g_autofree char *name = automatic_name(project, generation);
        g_autoptr(Workspace) found = NULL;

        if (catalog_is_archived(paths, name)) {
            if (history && catalog_find(paths, name, &found, NULL) && found &&
                strcmp(found->project, project) == 0) {
                g_free(retired);
                retired = g_steal_pointer(&found);
            }
            continue;
        }
        if (!catalog_find(paths, name, &found, error))
            return NULL;

        g_autofree char *successor = found ? NULL : find_successor(paths, project);
        *stored = found || successor || retired;
        if (successor)
            return catalog_get(paths, successor, error);
        if (!found)
            return retired ? g_steal_pointer(&retired) : workspace_new(paths, name, project, NULL);
        if (strcmp(found->project, project) == 0)
            return g_steal_pointer(&found);
    }
}

static Workspace *make_automatic(const StorePaths *paths, const char *project, GError **error)
{
    g_auto(Fd) lock = store_lock(paths, error);
    bool stored = false;

    if (lock < 0)
        return NULL;

    /* Another first start may have got here before this one. */
    g_autoptr(Workspace) workspace = find_automatic(paths, project, false, &stored, error);
    if (!workspace || (!stored && !catalog_publish(workspace, error)))
        return NULL;
    return g_steal_pointer(&workspace);
}

static Workspace *find_by_project(const StorePaths *paths, const char *dir, StoreIntent intent,
                                  GError **error)
{
    g_autofree char *project = locate_project(paths, dir, error);
    bool stored = false;

    if (!project || (intent != STORE_HISTORY && !store_check_project(paths, project, error)))
        return NULL;

    g_autoptr(Workspace) workspace =
        find_automatic(paths, project, intent == STORE_HISTORY, &stored, error);
    if (!workspace || (stored && !workspace->archived))
        return g_steal_pointer(&workspace);

    /* Without an automatic workspace, a project's only named one stands for it. */
    g_autoptr(GPtrArray) names = catalog_names_of_project(paths, project);
    if (names->len == 1)
        return catalog_get(paths, names->pdata[0], error);
    if (stored || intent == STORE_PREVIEW)
        return g_steal_pointer(&workspace);
    if (intent == STORE_USE)
        return make_automatic(paths, project, error);
    text_fail(error, "find the workspace of %s: %s; name one from `wsfs list` with -w", project,
              names->len > 0 ? "it has several" : "it has none");
    return NULL;
}

/* *inside is the caller's directory; NULL stands for the current one. */
static Workspace *find(const StorePaths *paths, const char *name, const char *directory,
                       StoreIntent intent, char **inside, GError **error)
{
    Workspace *workspace = NULL;

    if (name) {
        g_autofree char *meant = task_find_name(paths, name, directory);

        *inside = g_strdup(directory);
        return catalog_get(paths, meant, error);
    }
    if (!locate_by_link(paths, directory, &workspace, inside, error) || workspace)
        return workspace;
    *inside = locate_real_dir(directory, error);
    return *inside ? find_by_project(paths, *inside, intent, error) : NULL;
}

static bool check_usable(const Workspace *workspace, GError **error)
{
    const char *name = workspace->name;

    if (workspace->archived)
        return catalog_fail_archived(name, error);

    g_autofree char *real = locate_real_dir(workspace->project, NULL);
    if (!real)
        return text_fail(
            error, "use workspace %s: its project %s: %s; put it back, or run `wsfs archive %s`",
            name, workspace->project, strerror(errno), name);
    /* A run in a workspace above this one could have left that symlink. */
    if (strcmp(real, workspace->project) != 0)
        return text_fail(error,
                         "use workspace %s: its project %s now leads to %s; put it back, or run "
                         "`wsfs archive %s`",
                         name, workspace->project, real, name);
    return store_check_project(&workspace->paths, real, error) &&
           link_check_place(workspace, error);
}

static bool set_start(Workspace *workspace, const char *inside, GError **error)
{
    g_autofree char *real = locate_real_dir(inside, inside ? error : NULL);
    const char *start = real ? path_below(real, workspace->project) : NULL;

    if (start)
        workspace->start = g_intern_string(start);
    return real || !inside;
}

static bool restore_link(const Workspace *workspace, GError **error)
{
    if (link_state(workspace) == LINK_INTACT && link_has_alias(workspace))
        return true;

    g_auto(Fd) lock = store_lock(&workspace->paths, error);
    if (lock < 0)
        return false;
    /* The link may be missing because `archive` has just removed it. */
    if (catalog_is_archived(&workspace->paths, workspace->name))
        return catalog_fail_archived(workspace->name, error);
    return link_make(workspace, error);
}

static bool furnish(const Workspace *workspace, GError **error)
{
    return restore_link(workspace, error) && store_make_dir(workspace->home, error) &&
           store_make_dir(workspace->check_home, error) &&
           store_make_dir(workspace->check_dir, error) &&
           store_check_runtime(&workspace->paths, true, error) &&
           store_make_dir(workspace->socket_dir, error);
}

Workspace *store_resolve(const char *name, const char *directory, StoreIntent intent,
                         GError **error)
{
    StorePaths paths = {0};
    g_autofree char *inside = NULL;

    if (!store_paths_init(&paths, error) || !store_check(&paths, error) ||
        !store_check_runtime(&paths, false, error))
        return NULL;

    g_autoptr(Workspace) workspace = find(&paths, name, directory, intent, &inside, error);
    if (!workspace)
        return NULL;
    if (intent == STORE_HISTORY) {
        set_start(workspace, inside, NULL);
        return g_steal_pointer(&workspace);
    }
    if (!check_usable(workspace, error) || !set_start(workspace, inside, error) ||
        (intent == STORE_USE && !furnish(workspace, error)))
        return NULL;
    return g_steal_pointer(&workspace);
}
