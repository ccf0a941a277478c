/* `wsfs list`: every workspace and its state. */
#include <stdio.h>
#include <string.h>

#include "launcher/cli/output.h"
#include "launcher/cli/subcommand.h"
#include "launcher/store/catalog.h"
#include "launcher/store/live.h"
#include "policy/base/text.h"
#include "policy/git/layout.h"

typedef struct {
    const char *name;
    Workspace *workspace; /* NULL when its record cannot be read */
    GError *fault;        /* then why */
    const char *state;
    char *branch;
    gint64 last_use;
} Row;

static void row_clear(void *data)
{
    Row *row = data;

    g_free(row->workspace);
    g_clear_error(&row->fault);
    g_free(row->branch);
}

static char *branch_of(const char *project)
{
    g_autoptr(GitLayout) layout = NULL;

    if (!git_layout_find(project, &layout, NULL) || !layout || strcmp(layout->top, project) != 0)
        return NULL;
    return git_layout_branch(layout);
}

static Row read_row(const StorePaths *paths, const char *name)
{
    g_autofree char *dir = workspace_dir(paths, name);
    Row row = {.name = name, .last_use = live_last_use(dir)};

    row.workspace = catalog_get(paths, name, &row.fault);
    if (catalog_is_archived(paths, name))
        row.state = "archived";
    else if (!row.workspace)
        row.state = "damaged";
    else if (live_test(dir, LIVE_ANY))
        row.state = "running";
    else
        row.state = g_file_test(row.workspace->project, G_FILE_TEST_IS_DIR) ? "idle" : "missing";
    if (row.workspace && !row.workspace->archived)
        row.branch = branch_of(row.workspace->project);
    return row;
}

static void print_json(const GArray *rows)
{
    json_object *report = output_report();
    json_object *array = json_object_new_array();

    for (guint i = 0; i < rows->len; i++) {
        const Row *row = &g_array_index(rows, Row, i);
        json_object *object = json_object_new_object();

        output_add_text(object, "name", row->name);
        output_add_text(object, "state", row->state);
        output_add_text(object, "project", row->workspace ? row->workspace->project : NULL);
        output_add_text(object, "link", row->workspace ? row->workspace->link : NULL);
        output_add_text(object, "home", row->workspace ? row->workspace->home : NULL);
        output_add_text(object, "branch", row->branch);
        output_add(object, "last_use", row->last_use ? json_object_new_int64(row->last_use) : NULL);
        output_add_text(object, "error", row->fault ? row->fault->message : NULL);
        json_object_array_add(array, object);
    }
    output_add(report, "workspaces", array);
    output_print(report);
}

static void print_table(const GArray *rows)
{
    int name_width = (int)strlen("NAME");
    int branch_width = (int)strlen("BRANCH");

    for (guint i = 0; i < rows->len; i++) {
        const Row *row = &g_array_index(rows, Row, i);

        name_width = MAX(name_width, (int)strlen(row->name));
        branch_width = MAX(branch_width, row->branch ? (int)strlen(row->branch) : 0);
    }
    output_line("%-*s  %-8s  %-16s  %-*s  %s", name_width, "NAME", "STATE", "LAST USE",
                branch_width, "BRANCH", "PROJECT");
    for (guint i = 0; i < rows->len; i++) {
        const Row *row = &g_array_index(rows, Row, i);
        g_autofree char *last_use = row->last_use ? output_time(row->last_use) : g_strdup("never");

        output_line("%-*s  %-8s  %-16s  %-*s  %s", name_width, row->name, row->state, last_use,
                    branch_width, row->branch ? row->branch : "-",
                    row->workspace ? row->workspace->project : "-");
        if (strcmp(row->state, "damaged") == 0)
            text_warn("%s", row->fault->message);
    }
}

static int run_list(const Options *options, GError **error)
{
    StorePaths paths = {0};

    if (!store_paths_init(&paths, error) || !store_check(&paths, error))
        return -1;

    g_autoptr(GPtrArray) names = catalog_names(&paths, error);
    if (!names)
        return -1;

    g_autoptr(GArray) rows = g_array_new(FALSE, FALSE, sizeof(Row));
    g_array_set_clear_func(rows, row_clear);
    for (guint i = 0; i < names->len; i++) {
        Row row = read_row(&paths, names->pdata[i]);

        g_array_append_val(rows, row);
    }
    if (options->json)
        print_json(rows);
    else
        print_table(rows);
    return 0;
}

const Subcommand cmd_list = {
    .brief = "List the workspaces",
    .spec.name = "list",
    .spec.summary = "List the workspaces.",
    .spec.takes = TAKES_JSON,
    .run = run_list,
};
