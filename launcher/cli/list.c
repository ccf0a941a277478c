/* `wsfs list`: every workspace, its state and what it has done. */
#include <stdio.h>
#include <string.h>

#include "launcher/cli/subcommand.h"
#include "launcher/common/output.h"
#include "launcher/session/held_changes.h"
#include "launcher/store/catalog.h"
#include "launcher/store/live.h"
#include "launcher/task/progress.h"
#include "policy/base/text.h"
#include "policy/git/layout.h"

#define READERS 8

typedef struct {
    const char *name;
    Workspace *workspace; /* NULL when its record cannot be read */
    GError *fault;        /* then why */
    const char *state;
    char *branch;
    gint64 last_use;
    int ahead; /* like the next, -1 when git cannot tell */
    int uncommitted;
    unsigned held;
    guint64 size;
} Row;

static void row_clear(void *data)
{
    Row *row = data;

    g_free(row->workspace);
    g_clear_error(&row->fault);
    g_free(row->branch);
}

/* A linked worktree is ahead of the main checkout, and that is ahead of its upstream. */
static void ask_git(Row *row)
{
    const char *project = row->workspace->project;
    g_autoptr(GitLayout) layout = NULL;
    g_autoptr(Task) task = NULL;

    if (!git_layout_find(project, &layout, NULL) || !layout || strcmp(layout->top, project) != 0)
        return;
    row->branch = git_layout_branch(layout);
    task_read(row->workspace, &task, NULL);

    g_autoptr(HostGit) git = host_git_new(project, NULL);
    g_autoptr(GPtrArray) files = git ? progress_uncommitted(git, project, task, NULL) : NULL;
    if (!files)
        return;
    row->uncommitted = (int)files->len;
    row->ahead = progress_count(git,
                                GIT_ARGUMENTS(g_str_equal(layout->git_dir, layout->common_dir)
                                                  ? "@{upstream}..HEAD"
                                                  : "main-worktree/HEAD..HEAD"),
                                NULL);
}

/* In a thread of its own, since most of the time goes to waiting for git. */
static void read_row(void *data, void *shared)
{
    Row *row = data;
    const StorePaths *paths = shared;
    const char *name = row->name;
    g_autofree char *dir = workspace_dir(paths, name);

    row->last_use = live_last_use(dir);
    row->size = progress_space(dir);
    row->workspace = catalog_get(paths, name, &row->fault);
    if (catalog_is_archived(paths, name))
        row->state = "archived";
    else if (!row->workspace)
        row->state = "damaged";
    else if (live_test(dir, LIVE_ANY))
        row->state = "running";
    else
        row->state = g_file_test(row->workspace->project, G_FILE_TEST_IS_DIR) ? "idle" : "missing";
    if (row->workspace && !row->workspace->archived)
        ask_git(row);
}

/* It starts a worker, so no thread may be running. */
static unsigned count_held(const StorePaths *paths, const char *name)
{
    g_autoptr(Workspace) workspace = catalog_get(paths, name, NULL);
    g_autoptr(GPtrArray) held = workspace ? held_changes_list(workspace, NULL) : NULL;

    return held ? held->len : 0;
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
        output_add(object, "ahead", row->ahead < 0 ? NULL : json_object_new_int(row->ahead));
        output_add(object, "uncommitted",
                   row->uncommitted < 0 ? NULL : json_object_new_int(row->uncommitted));
        output_add_number(object, "held", row->held);
        output_add_number(object, "size", (gint64)row->size);
        output_add_text(object, "error", row->fault ? row->fault->message : NULL);
        json_object_array_add(array, object);
    }
    output_add(report, "workspaces", array);
    output_print(report);
}

static char *count_text(int count)
{
    return count < 0 ? g_strdup("-") : g_strdup_printf("%d", count);
}

/* As `du -h` has it. */
static char *size_text(guint64 size)
{
    const char *unit = "KMGT";

    for (size = (size + 1023) / 1024; size > 9999 && unit[1]; unit++)
        size = (size + 1023) / 1024;
    return g_strdup_printf("%" G_GUINT64_FORMAT "%c", size, *unit);
}

static void print_table(const GArray *rows)
{
    int name_width = (int)strlen("NAME");
    int branch_width = (int)strlen("BRANCH");
    int project_width = (int)strlen("PROJECT");

    for (guint i = 0; i < rows->len; i++) {
        const Row *row = &g_array_index(rows, Row, i);

        name_width = MAX(name_width, (int)strlen(row->name));
        branch_width = MAX(branch_width, row->branch ? (int)strlen(row->branch) : 0);
        project_width =
            MAX(project_width, row->workspace ? (int)strlen(row->workspace->project) : 0);
    }
    output_line("%-*s  %-8s  %-16s  %-*s  %-*s  %5s  %11s  %4s  %5s", name_width, "NAME", "STATE",
                "LAST USE", branch_width, "BRANCH", project_width, "PROJECT", "AHEAD",
                "UNCOMMITTED", "HELD", "SIZE");
    for (guint i = 0; i < rows->len; i++) {
        const Row *row = &g_array_index(rows, Row, i);
        g_autofree char *last_use = row->last_use ? output_time(row->last_use) : g_strdup("never");
        g_autofree char *ahead = count_text(row->ahead);
        g_autofree char *uncommitted = count_text(row->uncommitted);
        g_autofree char *size = size_text(row->size);

        output_line("%-*s  %-8s  %-16s  %-*s  %-*s  %5s  %11s  %4u  %5s", name_width, row->name,
                    row->state, last_use, branch_width, row->branch ? row->branch : "-",
                    project_width, row->workspace ? row->workspace->project : "-", ahead,
                    uncommitted, row->held, size);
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

    if (options_flag(options, "names") && !options->json) {
        for (guint i = 0; i < names->len; i++)
            puts(names->pdata[i]);
        return 0;
    }

    g_autoptr(GArray) rows = g_array_sized_new(FALSE, FALSE, sizeof(Row), names->len);
    g_array_set_clear_func(rows, row_clear);
    for (guint i = 0; i < names->len; i++) {
        Row row = {.name = names->pdata[i], .ahead = -1, .uncommitted = -1};

        row.held = count_held(&paths, row.name);
        g_array_append_val(rows, row);
    }

    GThreadPool *readers = g_thread_pool_new(read_row, &paths, READERS, FALSE, NULL);
    for (guint i = 0; i < rows->len; i++)
        g_thread_pool_push(readers, &g_array_index(rows, Row, i), NULL);
    g_thread_pool_free(readers, FALSE, TRUE);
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
    .spec.own = {{"names", 0, NULL, "Print only the names"}},
    .run = run_list,
};
