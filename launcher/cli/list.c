/* `wsfs list`: every workspace, its state and what it has done. */
#include <stdio.h>
#include <string.h>

#include "launcher/cli/subcommand.h"
#include "launcher/common/activity.h"
#include "launcher/common/output.h"
#include "launcher/delegate/held_changes.h"
#include "launcher/net/ports.h"
#include "launcher/store/catalog.h"
#include "launcher/store/live.h"
#include "launcher/store/subtree.h"
#include "launcher/task/merges.h"
#include "policy/base/path.h"
#include "policy/base/text.h"

typedef struct {
    const char *name;
    Workspace *workspace; /* NULL when its record cannot be read */
    GError *fault;        /* then why */
    const char *state, *branch;
    gint64 last_use;
    const char *operation; /* of git's, that is under way; or NULL */
    int ahead, behind;     /* like the next, -1 when git cannot tell */
    int uncommitted;
    bool is_task;
    MergeSide side;
    GArray *ports; /* of PortPair; or NULL */
    unsigned held;
    guint64 size;
} Row;

/* It may start a worker, so no thread may be running. */
static Row *row_new(const StorePaths *paths, const char *name)
{
    Row *row = g_new(Row, 1);

    *row = (Row){name, .ahead = -1, .behind = -1, .uncommitted = -1,
                 .side = {name, .conflicts = g_ptr_array_new()}};
    row->workspace = catalog_get(paths, name, &row->fault);

    g_autoptr(GPtrArray) held = row->workspace ? held_changes_list(row->workspace, NULL) : NULL;
    row->held = held ? held->len : 0;
    return row;
}

static void row_free(void *data)
{
    Row *row = data;

    g_free(row->workspace);
    g_clear_error(&row->fault);
    g_clear_pointer(&row->ports, g_array_unref);
    g_clear_pointer(&row->side.layout, git_layout_free);
    g_clear_pointer(&row->side.git, host_git_free);
    g_clear_pointer(&row->side.uncommitted, g_ptr_array_unref);
    g_ptr_array_unref(row->side.conflicts);
    g_free(row);
}

/* The main checkout is ahead of its upstream, and a worktree that is no task is ahead of that. */
static const char *find_target(const GitLayout *layout, const Task *task)
{
    if (task)
        return task_target(task);
    return g_str_equal(layout->git_dir, layout->common_dir) ? "@{upstream}" : "main-worktree/HEAD";
}

static void ask_git(Row *row)
{
    const char *project = row->workspace->project;
    MergeSide *side = &row->side;
    g_autoptr(Task) task = NULL;

    if (!git_layout_find(project, &side->layout, NULL) || !side->layout ||
        strcmp(side->layout->top, project) != 0)
        return;
    task_read(row->workspace, &task, NULL);
    row->is_task = task != NULL;
    row->operation = worktree_operation(side->layout->git_dir);
    row->branch =
        task && row->operation ? task->branch : store_intern(git_layout_branch(side->layout));

    side->git = host_git_new(project, NULL);
    side->uncommitted = side->git ? worktree_files(side->git, row->workspace, NULL, NULL) : NULL;
    if (!side->uncommitted)
        return;
    row->uncommitted = (int)side->uncommitted->len;

    g_autofree char *range = g_strconcat(find_target(side->layout, task), "...HEAD", NULL);
    g_autofree char *counts = host_git_text(
        side->git, GIT_ARGUMENTS("rev-list", "--count", "--left-right", range, "--"), NULL);
    char *rest = NULL;
    if (counts) {
        row->behind = (int)g_ascii_strtoll(counts, &rest, 10);
        row->ahead = (int)g_ascii_strtoll(rest, NULL, 10);
    }
}

/* The bytes that the store holds in `dir`, which are counted once after each use. */
static guint64 measure(const char *dir, gint64 last_use)
{
    g_autoptr(GKeyFile) note = g_key_file_new();
    g_autofree char *group = g_strdup_printf("version 2, used %" G_GINT64_FORMAT, last_use);

    /* That time is in seconds, so a use in this very second may not be the last. */
    if (live_test(dir, LIVE_ANY) || last_use >= g_get_real_time() / G_USEC_PER_SEC - 1)
        return subtree_size(dir);
    if (store_load(dir, "size", note) < 0 || !g_key_file_has_group(note, group)) {
        g_key_file_load_from_data(note, "", 0, G_KEY_FILE_NONE, NULL);
        g_key_file_set_uint64(note, group, "bytes", subtree_size(dir));
        store_save(dir, "size", note, NULL);
    }
    return g_key_file_get_uint64(note, group, "bytes", NULL);
}

static void read_row(void *data, void *paths)
{
    Row *row = data;
    g_autofree char *dir = workspace_dir(paths, row->name);

    row->last_use = live_last_use(dir);
    row->size = measure(dir, row->last_use);
    if (catalog_is_archived(paths, row->name))
        row->state = "archived";
    else if (!row->workspace)
        row->state = "damaged";
    else if (live_test(dir, LIVE_ANY))
        row->state = "running";
    else
        row->state = g_file_test(row->workspace->project, G_FILE_TEST_IS_DIR) ? "idle" : "missing";
    if (row->workspace && !row->workspace->archived) {
        row->ports = ports_list(row->workspace);
        ask_git(row);
    }
}

static void find_conflicts(const GPtrArray *rows)
{
    g_autoptr(GPtrArray) sides = g_ptr_array_new();

    for (guint i = 0; i < rows->len; i++) {
        Row *row = rows->pdata[i];

        if (row->is_task && (row->ahead > 0 || row->uncommitted > 0))
            g_ptr_array_add(sides, &row->side);
    }
    merges_find_conflicts(sides);
}

static void add_count(json_object *object, const char *key, int count)
{
    output_add(object, key, count < 0 ? NULL : json_object_new_int(count));
}

static void print_json(const GPtrArray *rows)
{
    json_object *report = output_report();
    json_object *array = output_add(report, "workspaces", json_object_new_array());

    for (guint i = 0; i < rows->len; i++) {
        const Row *row = rows->pdata[i];
        json_object *object = output_append_object(array);

        output_add_text(object, "name", row->name);
        output_add_text(object, "state", row->state);
        output_add_text(object, "project", row->workspace ? row->workspace->project : NULL);
        output_add_text(object, "link", row->workspace ? row->workspace->link : NULL);
        output_add_text(object, "home", row->workspace ? row->workspace->home : NULL);
        output_add_text(object, "branch", row->branch);
        output_add(object, "last_use", row->last_use ? json_object_new_int64(row->last_use) : NULL);
        add_count(object, "ahead", row->ahead);
        add_count(object, "behind", row->behind);
        output_add_text(object, "operation", row->operation);
        output_add(object, "conflicts", output_strings(row->side.conflicts));
        add_count(object, "uncommitted", row->uncommitted);
        output_add_number(object, "held", row->held);
        output_add_number(object, "size", (gint64)row->size);
        output_add_text(object, "error", row->fault ? row->fault->message : NULL);

        json_object *ports = output_add(object, "ports", json_object_new_array());
        for (guint k = 0; row->ports && k < row->ports->len; k++) {
            json_object *port = output_append_object(ports);

            output_add_number(port, "host", g_array_index(row->ports, PortPair, k).host);
            output_add_number(port, "inside", g_array_index(row->ports, PortPair, k).inside);
        }
    }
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

    for (guint i = 0; row->ports && i < row->ports->len; i++) {
        const PortPair *port = &g_array_index(row->ports, PortPair, i);

        g_string_append_printf(notes, "  localhost:%u", port->host);
        if (port->host != port->inside)
            g_string_append_printf(notes, " (%u inside)", port->inside);
    }
    if (row->operation)
        g_string_append_printf(notes, "  %s under way", row->operation);
    for (guint i = 0; i < row->side.conflicts->len; i++)
        g_string_append_printf(notes, "%s%s", i == 0 ? "  conflicts with " : ", ",
                               (const char *)row->side.conflicts->pdata[i]);
    return g_string_free(notes, FALSE);
}

static void print_table(const GPtrArray *rows)
{
    int name_width = (int)strlen("NAME");
    int branch_width = (int)strlen("BRANCH");
    int project_width = (int)strlen("PROJECT");

    for (guint i = 0; i < rows->len; i++) {
        const Row *row = rows->pdata[i];

        name_width = MAX(name_width, (int)strlen(row->name));
        branch_width = MAX(branch_width, row->branch ? (int)strlen(row->branch) : 0);
        project_width =
            MAX(project_width, row->workspace ? (int)strlen(row->workspace->project) : 0);
    }
    output_line("%-*s  %-8s  %-16s  %-*s  %-*s  %5s  %11s  %4s  %5s  %6s  NOTES", name_width,
                "NAME", "STATE", "LAST USE", branch_width, "BRANCH", project_width, "PROJECT",
                "AHEAD", "UNCOMMITTED", "HELD", "SIZE", "BEHIND");
    for (guint i = 0; i < rows->len; i++) {
        const Row *row = rows->pdata[i];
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

    g_autoptr(GPtrArray) rows = g_ptr_array_new_with_free_func(row_free);
    for (guint i = 0; i < names->len; i++)
        g_ptr_array_add(rows, row_new(&paths, names->pdata[i]));

    Activity *activity = activity_begin("asking git");
    program_for_each(rows, read_row, &paths);
    find_conflicts(rows);
    g_clear_pointer(&activity, activity_end);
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
