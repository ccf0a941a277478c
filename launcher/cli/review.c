/* `wsfs review`: the work that runs did, what could run outside, and the other changes. */
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

#include "launcher/cli/review_work.h"
#include "launcher/cli/subcommand.h"
#include "launcher/common/output.h"
#include "launcher/history/review.h"
#include "launcher/store/store.h"
#include "launcher/worker/held_report.h"

/* A directory that would take more lines than this takes one. */
#define CHANGE_LINES 30U
#define NOTABLE_LINES 10U
/* The top cannot be folded, so past this many lines it is cut short. */
#define TOP_LINES 200U
#define FOLD_DEPTH 64U

static char *describe_entry(const EffectEntry *entry)
{
    const char *slash = S_ISDIR(entry->mode) ? "/" : "";
    GString *line = g_string_new(NULL);

    g_string_printf(line, "%s  ", effect_kind_name(entry->kind));
    if (entry->from)
        g_string_append_printf(line, "%s%s -> ", entry->from, slash);
    g_string_append_printf(line, "%s%s", entry->path, slash);
    if (S_ISLNK(entry->mode))
        g_string_append(line, " (symlink)");
    if (entry->edited)
        g_string_append(line, " (and changed)");
    if (entry->detail)
        g_string_append_printf(line, " (%s)", entry->detail);
    return g_string_free(line, FALSE);
}

static char *describe_folded(EffectEntry *const *entries, guint count, size_t length)
{
    unsigned totals[EFFECT_KINDS] = {0};
    GString *line = g_string_new("folded   ");
    const char *separator = "/ (";

    for (guint i = 0; i < count; i++)
        totals[entries[i]->kind]++;
    g_string_append_len(line, entries[0]->path, (gssize)length);
    for (EffectKind kind = 0; kind < EFFECT_KINDS; kind++) {
        if (totals[kind] > 0) {
            g_string_append_printf(line, "%s%u %s", separator, totals[kind],
                                   effect_kind_name(kind));
            separator = ", ";
        }
    }
    return g_string_free(g_string_append_c(line, ')'), FALSE);
}

/* How many entries, from the first, are or lie in the first `length` bytes of the first's path. */
static guint count_within(EffectEntry *const *entries, guint count, size_t length)
{
    guint n = 1;

    while (n < count && strncmp(entries[n]->path, entries[0]->path, length) == 0 &&
           (entries[n]->path[length] == '/' || entries[n]->path[length] == '\0'))
        n++;
    return n;
}

/* Adds the lines for entries that all are, or lie in, one directory whose path is `length` long. */
static void add_lines(GPtrArray *lines, EffectEntry *const *entries, guint count, size_t length,
                      guint depth, guint limit)
{
    for (guint i = 0; i < count;) {
        const char *path = entries[i]->path;

        if (path[length] == '\0' || depth == FOLD_DEPTH) {
            g_ptr_array_add(lines, describe_entry(entries[i++]));
            continue;
        }

        size_t child = length + 1 + strcspn(path + length + 1, "/");
        guint within = count_within(entries + i, count - i, child);
        guint before = lines->len;

        add_lines(lines, entries + i, within, child, depth + 1, limit);
        if (lines->len - before > limit) {
            g_ptr_array_set_size(lines, (gint)before);
            g_ptr_array_add(lines, describe_folded(entries + i, within, child));
        }
        i += within;
    }
}

/* Prints the items that have this `notable`, under the title and after `heading`, used once. */
static void print_group(const Review *review, const Notable *notable, const char **heading,
                        bool full)
{
    g_autoptr(GPtrArray) entries = g_ptr_array_new();
    g_autoptr(GPtrArray) lines = g_ptr_array_new_with_free_func(g_free);
    guint limit = notable ? NOTABLE_LINES : CHANGE_LINES;

    for (guint i = 0; i < review->items->len; i++) {
        const ReviewItem *item = &g_array_index(review->items, ReviewItem, i);

        if (item->notable == notable)
            g_ptr_array_add(entries, item->entry);
    }
    if (entries->len == 0)
        return;
    if (*heading)
        printf("\n%s\n", g_steal_pointer(heading));
    if (notable)
        output_line("  %s:", notable->reason);

    add_lines(lines, (EffectEntry **)entries->pdata, entries->len, 0, 0, full ? G_MAXUINT : limit);
    guint shown = full || notable ? lines->len : MIN(lines->len, TOP_LINES);
    for (guint i = 0; i < shown; i++)
        output_line("%s%s", notable ? "    " : "  ", (const char *)lines->pdata[i]);
    if (shown < lines->len)
        output_line("  and %u more; --full lists them", lines->len - shown);
}

static void print_text(const Review *review, const Workspace *workspace, bool full)
{
    const char *heading = "Could run outside the sandbox:";
    g_auto(ReviewWork) work = review_work_find(review);
    g_autoptr(GPtrArray) held = held_list(workspace);

    output_line("Workspace %s: %s", workspace->name, workspace->project);
    for (guint i = 0; i < review->runs->len; i++)
        output_run(review->runs->pdata[i]);
    for (guint i = 0; i < review->gaps->len; i++)
        output_line("INCOMPLETE: %s", (const char *)review->gaps->pdata[i]);

    review_work_print(&work, full);
    held_print_review(held, workspace, full);
    for (size_t i = 0; notable_at(i); i++)
        print_group(review, notable_at(i), &heading, full);
    heading = heading ? "Changes:" : "Other changes:";
    print_group(review, NULL, &heading, full);

    if (review->git_files > 0)
        printf("\nGit's objects, refs and logs: %u changed.\n", review->git_files);
    else if (review->items->len == 0 && held->len == 0)
        puts(changeset_count(review->range->set).git ? "\nOnly git's index has changed."
                                                     : "\nNo changes are on record.");
    review_work_print_home(&work, full);
    for (guint i = 0; i < review->native->len; i++)
        output_line("Not recorded: changes below the native path %s",
                    (const char *)review->native->pdata[i]);
    if (review->has_earlier)
        puts("\nEarlier runs made changes too; --all includes them.");
}

static json_object *item_json(const ReviewItem *item)
{
    json_object *object = json_object_new_object();
    const EffectEntry *entry = item->entry;

    output_add_text(object, "change", effect_kind_name(entry->kind));
    output_add_text(object, "path", entry->path);
    output_add_text(object, "type", output_type_name(entry->mode));
    if (entry->kind == EFFECT_RENAMED) {
        output_add_text(object, "from", entry->from);
        output_add(object, "changed", json_object_new_boolean(entry->edited));
    }
    if (item->notable)
        output_add_text(object, "runs_outside", item->notable->id);
    if (entry->detail)
        output_add_text(object, "detail", entry->detail);
    return object;
}

static void print_json(const Review *review, const Workspace *workspace)
{
    json_object *report = output_report();
    json_object *runs = json_object_new_array();
    json_object *changes = json_object_new_array();
    g_auto(ReviewWork) work = review_work_find(review);
    g_autoptr(GPtrArray) held = held_list(workspace);

    for (guint i = 0; i < review->runs->len; i++)
        json_object_array_add(runs, output_run_json(review->runs->pdata[i]));
    for (guint i = 0; i < review->items->len; i++)
        json_object_array_add(changes, item_json(&g_array_index(review->items, ReviewItem, i)));
    output_add_text(report, "workspace", workspace->name);
    output_add_text(report, "project", workspace->project);
    output_add(report, "runs", runs);
    output_add(report, "incomplete", output_strings(review->gaps));
    output_add(report, "native", output_strings(review->native));
    output_add_number(report, "git_files", review->git_files);
    output_add(report, "changes", changes);
    review_work_add_json(&work, report);
    output_add(report, "held", held_json(held, workspace));
    output_print(report);
}

static int run_review(const Options *options, GError **error)
{
    g_autoptr(Workspace) workspace =
        store_resolve(options->request.workspace, options->request.directory, STORE_HISTORY, error);
    g_autoptr(Review) review =
        workspace ? review_new(workspace, options_flag(options, "all"), error) : NULL;
    if (!review)
        return -1;
    if (options->json)
        print_json(review, workspace);
    else
        print_text(review, workspace, options_flag(options, "full"));
    return 0;
}

const Subcommand cmd_review = {
    .brief = "Show what runs left behind",
    .spec.name = "review",
    .spec.summary = "Show the net effect of the last run that changed anything.",
    .spec.takes = TAKES_WORKSPACE | TAKES_JSON,
    .spec.own = {{"all", 0, NULL, "Cover every run that is kept"},
                 {"full", 0, NULL, "Do not fold large directories or cut lists short"}},
    .run = run_review,
};
