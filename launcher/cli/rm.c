/* `wsfs rm`: remove workspaces, and what `wsfs new` made for them. */
#include "launcher/cli/subcommand.h"
#include "launcher/common/output.h"
#include "launcher/store/task.h"
#include "launcher/task/removal.h"
#include "policy/base/text.h"

static GPtrArray *choose(const StorePaths *paths, const Options *options, GError **error)
{
    const PlanRequest *request = &options->request;
    bool has_names = *options->arguments || request->workspace;

    if (has_names == options_flag(options, "merged")) {
        text_fail(error, "rm: %s; see 'wsfs rm --help'",
                  has_names ? "give names or --merged, not both" : "NAME is missing");
        return NULL;
    }
    if (!has_names)
        return removal_find_merged(paths, request->directory, error);

    /* All are looked up first: once a task is gone, its name may mean another repository's. */
    GPtrArray *names = g_ptr_array_new_with_free_func(g_free);
    for (char **given = options->arguments; *given; given++)
        g_ptr_array_add(names, task_find_name(paths, *given, request->directory));
    if (request->workspace)
        g_ptr_array_add(names, task_find_name(paths, request->workspace, request->directory));
    return names;
}

static int run_rm(const Options *options, GError **error)
{
    StorePaths paths;
    g_autoptr(GPtrArray) names =
        store_paths_init(&paths, error) ? choose(&paths, options, error) : NULL;
    int status = 0;

    if (!names)
        return -1;

    json_object *report = output_report();
    json_object *removed = output_add(report, "removed", json_object_new_array());
    for (guint i = 0; i < names->len; i++) {
        const char *name = names->pdata[i];
        g_autofree char *transcripts = NULL;
        g_autoptr(GError) failure = NULL;

        if (!removal_remove(&paths, name, options_flag(options, "force"), &transcripts, &failure)) {
            text_warn("%s", failure->message);
            status = EXIT_WSFS;
            continue;
        }

        json_object *row = output_append_object(removed);
        output_add_text(row, "name", name);
        output_add_text(row, "transcripts", transcripts);
        if (!options->json && (transcripts || options_flag(options, "merged")))
            output_line("Removed %s%s%s", name,
                        transcripts ? "; its transcripts, documents and saved files are in " : "",
                        transcripts ?: "");
    }
    if (options->json)
        output_print(report);
    else
        json_object_put(report);
    return status;
}

const Subcommand cmd_rm = {
    .spec.name = "rm",
    .spec.arguments = "(NAME... | --merged)",
    .spec.summary = "Remove workspaces, and the worktrees and branches of tasks",
    .spec.details = "A workspace's home and history go with it. It fails if work would be lost.",
    .spec.takes = TAKES_MANY | TAKES_WORKSPACE | TAKES_JSON,
    .spec.own = {{"force", 'f', NULL, "Even if work would be lost"},
                 {"merged", 0, NULL, "Every task of this repository whose commits are merged"}},
    .run = run_rm,
};
