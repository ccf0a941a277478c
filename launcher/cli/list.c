/* `wsfs list`: every workspace, its state and what it has done. */
#include <stdio.h>
#include <string.h>

#include "launcher/cli/subcommand.h"
#include "launcher/common/output.h"
#include "launcher/delegate/held_changes.h"
#include "launcher/store/catalog.h"
#include "launcher/store/live.h"
#include "launcher/task/merges.h"
#include "launcher/task/progress.h"
#include "policy/base/path.h"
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
    const char *operation; /* of git's, that is under way; or NULL */
    int ahead, behind;     /* like the next, -1 when git cannot tell */
    int uncommitted;
    bool is_task;
    MergeSide side;
    unsigned held;
    guint64 size;
} Row;

static void row_clear(void *data)
{
    Row *row = data;

    g_free(row->workspace);
    g_clear_error(&row->fault);
    g_free(row->branch);
    g_clear_pointer(&row->side.git, host_git_free);
    g_clear_pointer(&row->side.uncommitted, g_ptr_array_unref);
    g_ptr_array_unref(row->side.conflicts);
}

static const char *find_operation(const char *git_dir)
{
    static const char *const signs[][2] = {{"rebase-merge", "rebase"},
                                           {"rebase-apply", "rebase"},
                                           {"MERGE_HEAD", "merge"},
                                           {"BISECT_LOG", "bisect"}};

    for (size_t i = 0; i < G_N_ELEMENTS(signs); i++)
        if (path_type(git_dir, signs[i][0]))
            return signs[i][1];
    return NULL;
}

/* A linked worktree is ahead of the main checkout, and that is ahead of its upstream. */
static void ask_git(Row *row)
{
    const char *project = row->workspace->project;
    g_autoptr(GitLayout) layout = NULL;
    g_autoptr(Task) task = NULL;

    if (!git_layout_find(project, &layout, NULL) || !layout || strcmp(layout->top, project) != 0)
        return;
    task_read(row->workspace, &task, NULL);
    row->is_task = task != NULL;
    row->operation = find_operation(layout->git_dir);
    row->branch = task && row->operation ? g_strdup(task->branch) : git_layout_branch(layout);

    MergeSide *side = &row->side;
    side->git_dir = g_intern_string(layout->git_dir);
    side->common_dir = g_intern_string(layout->common_dir);
    side->git = host_git_new(project, NULL);
    side->uncommitted = side->git ? progress_files(side->git, row->workspace, NULL, NULL) : NULL;
    if (!side->uncommitted)
        return;
    row->uncommitted = (int)side->uncommitted->len;

    const char *range =
        side->git_dir == side->common_dir ? "@{upstream}...HEAD" : "main-worktree/HEAD...HEAD";
    g_autofree char *counts = host_git_text(
        side->git, GIT_ARGUMENTS("rev-list", "--count", "--left-right", range, "--"), NULL);
    char *rest = NULL;
    if (counts) {
        row->behind = (int)g_ascii_strtoll(counts, &rest, 10);
        row->ahead = (int)g_ascii_strtoll(rest, NULL, 10);
    }
}

static void find_conflicts(const GArray *rows)
{
    g_autoptr(GPtrArray) sides = g_ptr_array_new();

    for (guint i = 0; i < rows->len; i++) {
        Row *row = &g_array_index(rows, Row, i);

        if (row->is_task && (row->ahead > 0 || row->uncommitted > 0))
            g_ptr_array_add(sides, &row->side);
    }
    merges_find_conflicts(sides);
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
        output_add(object, "behind", row->behind < 0 ? NULL : json_object_new_int(row->behind));
        output_add_text(object, "operation", row->operation);
        output_add(object, "conflicts", output_strings(row->side.conflicts));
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

static char *notes_text(const Row *row)
{
    GString *notes = g_string_new(NULL);

    if (row->operation)
        g_string_append_printf(notes, "  %s under way", row->operation);
    for (guint i = 0; i < row->side.conflicts->len; i++)
        g_string_append_printf(notes, "%s%s", i == 0 ? "  conflicts with " : ", ",
                               (const char *)row->side.conflicts->pdata[i]);
    return g_string_free(notes, FALSE);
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
    output_line("%-*s  %-8s  %-16s  %-*s  %-*s  %5s  %11s  %4s  %5s  %6s", name_width, "NAME",
                "STATE", "LAST USE", branch_width, "BRANCH", project_width, "PROJECT", "AHEAD",
                "UNCOMMITTED", "HELD", "SIZE", "BEHIND");
    for (guint i = 0; i < rows->len; i++) {
        const Row *row = &g_array_index(rows, Row, i);
        g_autofree char *last_use = row->last_use ? output_time(row->last_use) : g_strdup("never");
        g_autofree char *ahead = count_text(row->ahead), *behind = count_text(row->behind);
        g_autofree char *notes = notes_text(row);
        g_autofree char *uncommitted = count_text(row->uncommitted);
        g_autofree char *size = size_text(row->size);

        output_line("%-*s  %-8s  %-16s  %-*s  %-*s  %5s  %11s  %4u  %5s  %6s%s", name_width,
                    row->name, row->state, last_use, branch_width, row->branch ? row->branch : "-",
                    project_width, row->workspace ? row->workspace->project : "-", ahead,
                    uncommitted, row->held, size, behind, notes);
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
        Row row = {.name = names->pdata[i], .ahead = -1, .behind = -1, .uncommitted = -1};

        row.side = (MergeSide){row.name, .conflicts = g_ptr_array_new()};
        row.held = count_held(&paths, row.name);
        g_array_append_val(rows, row);
    }

    GThreadPool *readers = g_thread_pool_new(read_row, &paths, READERS, FALSE, NULL);
    for (guint i = 0; i < rows->len; i++)
        g_thread_pool_push(readers, &g_array_index(rows, Row, i), NULL);
    g_thread_pool_free(readers, FALSE, TRUE);
    find_conflicts(rows);
    if (options->json)
        print_json(rows);
    else
        print_table(rows);
    return 0;
}

const Subcommand cmd_list = {
    .spec.name = "list",
    .spec.summary = "List the tasks and other workspaces",
    .spec.takes = TAKES_JSON,
    .spec.own = {{"names", 0, NULL, "Print only the names"}},
    .run = run_list,
};
