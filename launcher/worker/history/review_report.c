/* `wsfs review`: what was pushed, the work, what could run outside, and the other changes. */
#include <stdio.h>
#include <string.h>

#include "launcher/common/activity.h"
#include "launcher/sandbox/process.h"
#include "launcher/worker/held_report.h"
#include "launcher/worker/history/patch.h"
#include "launcher/worker/history/progress.h"
#include "launcher/worker/history/report.h"
#include "launcher/worker/history/review.h"
#include "policy/git/refs/read.h"

/* A directory that would take more lines than this takes one. */
#define CHANGE_LINES 30U
#define SHORT_LIST 10U
/* The top cannot be folded, so past this many lines it is cut short. */
#define TOP_LINES 200U
#define FOLD_DEPTH 64U
#define SHORT_ID 7

static char *describe_entry(const ReviewItem *entry)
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

static char *describe_folded(ReviewItem *const *entries, guint count, size_t length)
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
static guint count_within(ReviewItem *const *entries, guint count, size_t length)
{
    guint n = 1;

    while (n < count && strncmp(entries[n]->path, entries[0]->path, length) == 0 &&
           (entries[n]->path[length] == '/' || entries[n]->path[length] == '\0'))
        n++;
    return n;
}

/* Adds the lines for entries that all are, or lie in, one directory whose path is `length` long. */
static void add_lines(GPtrArray *lines, ReviewItem *const *entries, guint count, size_t length,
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

        /* What a tool makes again takes one line, unless there is no limit. */
        bool is_rebuilt = entries[i + within - 1]->rebuilt == child && limit < G_MAXUINT;
        if (lines->len - before > (is_rebuilt ? 1 : limit)) {
            g_ptr_array_set_size(lines, (gint)before);
            g_ptr_array_add(lines, describe_folded(entries + i, within, child));
        }
        i += within;
    }
}

static void print_more(guint count, guint shown)
{
    if (count > shown)
        printf("  and %u more; --full lists them\n", count - shown);
}

/* Prints the items that have this `notable`, under its reason and after `heading`, used once. */
static void print_group(const Review *review, const Notable *notable, const char **heading,
                        bool full)
{
    g_autoptr(GPtrArray) items = g_ptr_array_new();
    g_autoptr(GPtrArray) lines = g_ptr_array_new_with_free_func(g_free);
    guint limit = notable ? SHORT_LIST : CHANGE_LINES;

    for (guint i = 0; i < review->items->len; i++)
        if (g_array_index(review->items, ReviewItem, i).notable == notable)
            g_ptr_array_add(items, &g_array_index(review->items, ReviewItem, i));
    if (items->len == 0)
        return;
    if (*heading)
        printf("\n%s\n", g_steal_pointer(heading));
    if (notable)
        output_line("  %s:", notable->reason);

    add_lines(lines, (ReviewItem **)items->pdata, items->len, 0, 0, full ? G_MAXUINT : limit);
    guint shown = full || notable ? lines->len : MIN(lines->len, TOP_LINES);
    for (guint i = 0; i < shown; i++) {
        fputs(notable ? "    " : "  ", stdout);
        output_word(notable ? COLOUR_RED : COLOUR_GREEN, lines->pdata[i]);
        putchar('\n');
    }
    print_more(lines->len, shown);
}

/* A ref, as a review tells of it. */
typedef struct {
    const char *change, *name;
    char *old, *new; /* an id, the name that a symbolic ref has, or NULL */
} RefItem;

static char *value_text(const RefChain *chain, const char *value, size_t digits)
{
    if (!*value)
        return NULL;
    if (g_str_has_prefix(value, GIT_SYMBOLIC))
        return g_strdup(value + strlen(GIT_SYMBOLIC));
    return g_strndup(strchr(chain->name, ' ') ? strchr(chain->name, ' ') + 1 : value, digits);
}

static void clear_ref(void *data)
{
    g_free(((RefItem *)data)->old);
    g_free(((RefItem *)data)->new);
}

/* Of RefItem. The lines of reflogs are left out, but for the stash's. */
static GArray *list_refs(const Review *review, size_t digits)
{
    GArray *refs = g_array_new(FALSE, FALSE, sizeof(RefItem));

    g_array_set_clear_func(refs, clear_ref);
    for (guint i = 0; i < review->playback->refs->len; i++) {
        const RefChain *chain = review->playback->refs->pdata[i];
        bool is_stash = g_str_has_prefix(chain->name, GIT_STASH " ");
        const char *old, *new;

        if (!effect_of_ref(chain, &old, &new) || (strchr(chain->name, ' ') && !is_stash))
            continue;

        RefItem ref = {!*old   ? "created"
                       : !*new ? "deleted"
                               : "moved",
                       is_stash ? GIT_STASH : chain->name, value_text(chain, old, digits),
                       value_text(chain, new, digits)};
        g_array_append_val(refs, ref);
    }
    return refs;
}

static void print_refs(const Review *review, guint limit)
{
    g_autoptr(GArray) refs = list_refs(review, SHORT_ID);
    guint shown = 0;

    if (refs->len > 0)
        puts("\nRefs:");
    for (guint i = 0; i < refs->len; i++) {
        const RefItem *ref = &g_array_index(refs, RefItem, i);
        bool replaces = ref->new &&g_str_has_prefix(ref->name, "refs/replace/");

        if (shown >= limit && !replaces)
            continue;
        output_line("  %-7s  %s (%s%s%s)%s", ref->change, ref->name, ref->old ?: "",
                    ref->old && ref->new ? " -> " : "", ref->new ?: "",
                    replaces ? ": git now shows this in place of that object" : "");
        shown++;
    }
    print_more(refs->len, shown);
}

static void print_stats(const GArray *stats, guint limit, const char *command)
{
    gint64 added = 0, removed = 0;
    guint count = 0;

    for (guint i = 0; i < stats->len; i++) {
        const PatchStat *file = &g_array_index(stats, PatchStat, i);

        added += MAX(file->added, 0);
        removed += MAX(file->removed, 0);
        count += file->added + file->removed > 0;
    }
    if (count > 0)
        printf("\nLines: %" G_GINT64_FORMAT " added and %" G_GINT64_FORMAT
               " removed; `%s` shows them\n",
               added, removed, command);
    for (guint i = 0; i < MIN(count, limit); i++) {
        const PatchStat *file = &g_array_index(stats, PatchStat, i);
        g_autofree char *lines =
            g_strdup_printf("+%" G_GINT64_FORMAT " -%" G_GINT64_FORMAT, file->added, file->removed);

        output_line("  %-11s %s", lines, file->path);
    }
    print_more(count, limit);
}

static void print_work(const Review *review, guint limit, const char *diff)
{
    const GPtrArray *commits = review->commits;

    if (review->pushes->len > 0)
        puts("\nPushed, which no undo takes back:");
    for (guint i = 0; i < review->pushes->len; i++) {
        g_autofree char *push = report_push_text(review->pushes->pdata[i]);

        output_line("  %s", push);
    }
    if (commits->len > 0)
        puts(commits->len < PROGRESS_COMMIT_LIMIT ? "\nCommits:" : "\nThe latest commits:");
    for (guint i = 0; i < MIN(commits->len, limit); i++) {
        g_autofree char *id = g_strdup_printf("  %.*s", SHORT_ID, (const char *)commits->pdata[i]);

        output_word(COLOUR_YELLOW, id);
        output_line("%s", strchrnul(commits->pdata[i], ' '));
    }
    print_more(commits->len, limit);
    print_refs(review, limit);
    if (review->stats)
        print_stats(review->stats, limit, diff);
}

static void print_changes(const Review *review, bool full)
{
    const char *heading = "Could run outside the sandbox:";

    for (size_t i = 0; notable_at(i); i++)
        print_group(review, notable_at(i), &heading, full);
    if (review->bytecode > 0 && heading)
        printf("\n%s\n", g_steal_pointer(&heading));
    if (review->bytecode > 0)
        printf("  Python may run bytecode without a look at its source: %u file%s in __pycache__\n",
               review->bytecode, review->bytecode == 1 ? "" : "s");
    heading = heading ? "Changes:" : "Other changes:";
    print_group(review, NULL, &heading, full);
}

static void print_text(const Work *work, const Review *review, const GPtrArray *held)
{
    const Workspace *workspace = work->workspace;
    const char *option = ((const HistoryJob *)work->data)->option;
    bool full = options_flag(work->options, "full");
    guint limit = full ? G_MAXUINT : SHORT_LIST;
    g_autofree char *diff = g_strdup_printf("wsfs diff%s%s", option,
                                            options_flag(work->options, "all") ? " --all" : "");

    output_line("Workspace %s: %s", workspace->name, workspace->project);
    for (guint i = 0; i < review->runs->len; i++)
        output_run(review->runs->pdata[i]);
    for (guint i = 0; i < review->gaps->len; i++)
        output_line("INCOMPLETE: %s", (const char *)review->gaps->pdata[i]);
    print_work(review, limit, diff);
    held_print_review(held, workspace, full);
    print_changes(review, full);

    if (review->git_files > 0)
        printf("\nGit's objects, refs and logs: %u changed.\n", review->git_files);
    else if (review->items->len + review->bytecode + held->len + review->pushes->len == 0)
        puts("\nNo changes are on record.");
    if (review->home->len > 0) {
        putchar('\n');
        output_line("Written to the private home, %s, not to yours:", workspace->home);
    }
    for (guint i = 0; i < MIN(review->home->len, limit); i++)
        output_line("  %s", (const char *)review->home->pdata[i]);
    print_more(review->home->len, limit);
    for (guint i = 0; i < review->native->len; i++)
        output_line("Not recorded: changes below the native path %s",
                    (const char *)review->native->pdata[i]);
    if (review->uncommitted > 0)
        printf("\nFiles with changes that are not committed, and so would not be merged: %u.\n",
               review->uncommitted);
    if (review->has_earlier)
        printf("\nEarlier runs made changes too; `wsfs review%s --all` includes them.\n", option);
}

static json_object *item_json(const ReviewItem *item)
{
    json_object *object = json_object_new_object();

    output_add_text(object, "change", effect_kind_name(item->kind));
    output_add_text(object, "path", item->path);
    output_add_text(object, "type", output_type_name(item->mode));
    if (item->kind == EFFECT_RENAMED) {
        output_add_text(object, "from", item->from);
        output_add(object, "changed", json_object_new_boolean(item->edited));
    }
    if (item->notable)
        output_add_text(object, "runs_outside", item->notable->id);
    if (item->detail)
        output_add_text(object, "detail", item->detail);
    return object;
}

static void add_work_json(const Review *review, json_object *report)
{
    json_object *commits = output_add(report, "commits", json_object_new_array());
    json_object *rows = output_add(report, "refs", json_object_new_array());
    g_autoptr(GArray) refs = list_refs(review, NAME_MAX);

    for (guint i = 0; i < review->commits->len; i++) {
        g_auto(GStrv) parts = g_strsplit(review->commits->pdata[i], " ", 2);
        json_object *row = output_append_object(commits);

        output_add_text(row, "id", parts[0]);
        output_add_text(row, "subject", parts[1] ?: "");
    }
    for (guint i = 0; i < refs->len; i++) {
        const RefItem *ref = &g_array_index(refs, RefItem, i);
        json_object *row = output_append_object(rows);

        output_add_text(row, "change", ref->change);
        output_add_text(row, "ref", ref->name);
        output_add_text(row, "from", ref->old);
        output_add_text(row, "to", ref->new);
    }
    output_add(report, "pushes", report_pushes_json(review->pushes));
    output_add(report, "lines", patch_stats_json(review->stats));
    output_add(report, "private_home", output_strings(review->home));
}

static void print_json(const Workspace *workspace, const Review *review, const GPtrArray *held)
{
    json_object *report = output_report();

    output_add_text(report, "workspace", workspace->name);
    output_add_text(report, "project", workspace->project);

    json_object *runs = output_add(report, "runs", json_object_new_array());
    for (guint i = 0; i < review->runs->len; i++)
        json_object_array_add(runs, output_run_json(review->runs->pdata[i]));
    output_add(report, "incomplete", output_strings(review->gaps));
    output_add(report, "native", output_strings(review->native));
    output_add_number(report, "git_files", review->git_files);
    output_add_number(report, "bytecode", review->bytecode);

    json_object *changes = output_add(report, "changes", json_object_new_array());
    for (guint i = 0; i < review->items->len; i++)
        json_object_array_add(changes, item_json(&g_array_index(review->items, ReviewItem, i)));
    add_work_json(review, report);
    output_add(report, "held", held_json(held, workspace));
    output_print(report);
}

int review_work(const Work *work, GError **error)
{
    process_require_confined();

    Activity *activity = activity_begin("comparing");
    g_autoptr(Review) review =
        review_new(work->workspace, options_flag(work->options, "all"), error);
    g_clear_pointer(&activity, activity_end);
    if (!review)
        return -1;

    g_autoptr(GPtrArray) held = held_list(work->workspace);
    if (work->options->json)
        print_json(work->workspace, review, held);
    else
        print_text(work, review, held);
    return 0;
}
