/* `wsfs create`: a named workspace, with a link and a home of its own. */
#include <stdio.h>

#include "launcher/cli/subcommand.h"
#include "launcher/common/output.h"
#include "launcher/store/link.h"
#include "launcher/store/locate.h"
#include "policy/base/text.h"

/* From within a link, the new workspace shares that one's project. */
static char *find_project(const StorePaths *paths, const char *directory, GError **error)
{
    g_autofree char *real = locate_real_dir(directory, error);
    g_autoptr(Workspace) sibling = NULL;
    g_autofree char *inside = NULL;

    if (!real)
        return NULL;
    if (locate_by_link(paths, directory, &sibling, &inside, NULL) && sibling &&
        path_below(real, sibling->project))
        return g_strdup(sibling->project);
    return locate_checkout(paths, real, error);
}

static char *locate_link(const char *given, GError **error)
{
    g_autofree char *cwd = g_path_is_absolute(given) ? g_strdup("/") : locate_real_dir(NULL, error);

    if (!cwd)
        return NULL;
    if (!*given) {
        text_fail(error, "--link: the value is empty");
        return NULL;
    }

    g_autofree char *absolute = g_canonicalize_filename(given, cwd);
    return link_locate(absolute);
}

static Workspace *create(const Options *options, const char *given_link, GError **error)
{
    const char *name = options->arguments[0];
    StorePaths paths = {0};
    g_autofree char *link = NULL;

    if (!catalog_check_name(name, error) || !store_paths_init(&paths, error) ||
        !store_check(&paths, error) || (given_link && !(link = locate_link(given_link, error))))
        return NULL;

    g_autofree char *project = find_project(&paths, options->request.directory, error);
    if (!project || !store_check_project(&paths, project, error))
        return NULL;

    g_autoptr(Workspace) draft = workspace_new(&paths, name, project, link);
    return link_check_place(draft, error) && catalog_add(draft, error) ? g_steal_pointer(&draft)
                                                                       : NULL;
}

static int run_create(const Options *options, GError **error)
{
    g_autoptr(Workspace) workspace = create(options, options_value(options, "link"), error);

    if (!workspace)
        return -1;
    output_workspace(workspace, options->json);
    return 0;
}

const Subcommand cmd_create = {
    .spec.name = "create",
    .spec.arguments = "NAME",
    .spec.summary = "Make a named workspace for this project, and print its link",
    .spec.takes = TAKES_DIRECTORY | TAKES_JSON | TAKES_ONE,
    .spec.own = {{"link", 0, "PATH", "Make the link at PATH"}},
    .run = run_create,
};
