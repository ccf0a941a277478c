/* `wsfs history`: the runs that are kept, with their steps and the checkpoints between them. */
#include <stdio.h>
#include <string.h>

#include "fs/history/space.h"
#include "launcher/common/activity.h"
#include "launcher/sandbox/process.h"
#include "launcher/store/subtree.h"
#include "launcher/worker/history/load.h"
#include "launcher/worker/history/released.h"
#include "launcher/worker/history/report.h"
#include "launcher/worker/history/select.h"
#include "policy/base/stamp.h"
#include "policy/base/text.h"

typedef struct {
    const Timeline *timeline;
    const HistoryJob *job;
    GHashTable *only;                /* see select_steps_of(); NULL for every step */
    json_object *runs, *checkpoints; /* NULL for text */
    guint next_checkpoint;
    const char *label; /* of the latest checkpoint that no step has followed yet */
} Listing;

static char *clock_time(gint64 seconds)
{
    g_autoptr(GDateTime) time = g_date_time_new_from_unix_local(seconds);

    return time ? g_date_time_format(time, "%T") : g_strdup("?");
}

static void add_checkpoint(const Listing *listing, const LogCheckpoint *checkpoint)
{
    g_autofree char *id = timeline_checkpoint_id(checkpoint);
    const char *label = *checkpoint->label ? checkpoint->label : NULL;
    gint64 time = checkpoint->at.time / NS_PER_SECOND;

    if (listing->checkpoints) {
        json_object *row = output_append_object(listing->checkpoints);

        output_add_text(row, "id", id);
        output_add_number(row, "time", time);
        output_add_text(row, "label", label);
        output_add(row, "inside", json_object_new_boolean(checkpoint->run != 0));
    } else if (!listing->only) {
        g_autofree char *clock = clock_time(time);

        output_line("  %-8s %s  checkpoint%s%s%s", id, clock, checkpoint->run ? " from inside" : "",
                    label ? ": " : "", checkpoint->label);
    }
}

/* Those up to that moment. With `only_users`, it stops at one from inside. */
static void add_checkpoints(Listing *listing, guint64 moment, bool only_users)
{
    const GArray *all = listing->timeline->checkpoints;

    for (; listing->next_checkpoint < all->len; listing->next_checkpoint++) {
        const LogCheckpoint *checkpoint =
            &g_array_index(all, LogCheckpoint, listing->next_checkpoint);

        if (time_compare(checkpoint->at, (LogTime){moment, G_MAXINT64}) > 0 ||
            (only_users && checkpoint->run))
            break;
        add_checkpoint(listing, checkpoint);
        listing->label = *checkpoint->label ? checkpoint->label : listing->label;
    }
}

/* An earlier wsfs kept no summary of a step. */
static void summarize(const Timeline *timeline, Step *step)
{
    g_autoptr(Choice) choice = choice_new(TIME_START);
    LogStep *summary = (LogStep *)step->log;

    choice->has_undone = true;
    g_hash_table_add(choice->steps, step);

    g_autoptr(Playback) playback = load_playback(timeline, choice, LOAD_ALONE, G_MAXUINT64);
    g_auto(Tally) tally = effect_tally(timeline, playback);
    summary->files = tally.files;
    summary->refs = tally.refs;
}

static GPtrArray *short_paths(const Listing *listing, const LogStep *step)
{
    GPtrArray *paths = g_ptr_array_new();

    for (guint i = 0; i < step->paths->len; i++)
        g_ptr_array_add(paths, (char *)history_short_path(step->paths->pdata[i],
                                                          listing->timeline->workspace->project));
    return paths;
}

static char *describe_changes(const LogStep *step, const GPtrArray *paths)
{
    GString *text = g_string_new(NULL);
    g_autofree char *count = effect_count_text(step->files, step->refs);

    for (guint i = 0; i < paths->len; i++)
        g_string_append_printf(text, "%s%s", i > 0 ? ", " : "", (const char *)paths->pdata[i]);
    if (paths->len == 0)
        g_string_append(text, count ?: "no file or ref");
    else if (step->files + step->refs > paths->len)
        g_string_append_printf(text, " and %u more", step->files + step->refs - paths->len);
    return g_string_free(text, FALSE);
}

static void add_step(Listing *listing, const Step *step, json_object *rows)
{
    const LogStep *log = step->log;
    const Run *run = step->run;
    unsigned record =
        listing->only ? GPOINTER_TO_UINT(g_hash_table_lookup(listing->only, step)) : 0;
    g_autofree char *version = record ? g_strdup_printf("%u:%u", log->run, record) : NULL;
    g_autofree char *id = g_strdup_printf("%u.%u", log->run, log->number);
    g_autoptr(GPtrArray) paths = short_paths(listing, log);
    gint64 time = log->began.time ? log->began.time / NS_PER_SECOND : run->journal->started;
    bool undone = !run_is_reversal(run) && !step_stands(step);

    if (rows) {
        json_object *row = output_append_object(rows);

        output_add_text(row, "id", id);
        output_add_number(row, "time", time);
        output_add_text(row, "label", listing->label);
        output_add_text(row, "command", log->command);
        output_add(row, "paths", output_strings(paths));
        output_add_number(row, "files", log->files);
        output_add_number(row, "refs", log->refs);
        output_add(row, "undone", json_object_new_boolean(undone));
        output_add(row, "complete",
                   json_object_new_boolean(!run->log->damage && !run->log->is_incomplete));
        if (version)
            output_add_text(row, "old_version", version);
        return;
    }

    g_autofree char *clock = clock_time(time), *changes = describe_changes(log, paths);
    g_autofree char *command = run_is_reversal(run) ? NULL : report_step_command(log);
    g_autofree char *column = g_strdup_printf("  %-8s", id);
    output_word(COLOUR_YELLOW, column);
    output_line(" %s  %s%s%s%s", clock, command ?: "", command && *command ? "  -> " : "", changes,
                undone ? " (undone)" : "");
    if (version)
        output_line("%21sthe file before: `wsfs show%s %s`", "", listing->job->option, version);
}

static bool is_listed(const Listing *listing, const Step *step)
{
    return !listing->only || g_hash_table_contains(listing->only, step);
}

static void add_run(Listing *listing, const Run *run)
{
    const Step *first = NULL;
    json_object *rows = NULL;

    for (guint i = run->steps->len; i-- > 0;)
        first = is_listed(listing, run->steps->pdata[i]) ? run->steps->pdata[i] : first;
    if (!first && (listing->only || !(run->journal->live || run->log->is_incomplete)))
        return;
    if (first)
        add_checkpoints(listing, first->log->began.moment, true);
    if (listing->runs) {
        json_object *row = output_run_json(run->journal);

        json_object_array_add(listing->runs, row);
        rows = output_add(row, "steps", json_object_new_array());
    } else {
        output_run(run->journal);
    }
    for (guint i = 0; run->source != SOURCE_JOURNAL && i < run->steps->len; i++) {
        Step *step = run->steps->pdata[i];

        if (!is_listed(listing, step))
            continue;
        if (run->source == SOURCE_STEPS)
            summarize(listing->timeline, step);
        add_checkpoints(listing, step->log->began.moment, false);
        add_step(listing, step, rows);
        listing->label = NULL;
    }
    if (!rows && (run->source == SOURCE_JOURNAL || run->log->damage || run->log->is_incomplete))
        output_line("  %s", run->source == SOURCE_JOURNAL ? "nothing saved"
                                                          : run->log->damage ?: "not all is on record");
}

/* A label may come from inside, and a shell's completion expands what it is given. */
static void print_names(const Timeline *timeline)
{
    for (guint i = 0; i < timeline->checkpoints->len; i++) {
        const char *label = g_array_index(timeline->checkpoints, LogCheckpoint, i).label;

        if (*label && !label[strspn(label, G_CSET_a_2_z G_CSET_A_2_Z G_CSET_DIGITS "._-")])
            puts(label);
    }
    for (guint i = 0; i < timeline->steps->len; i++) {
        const LogStep *step = ((const Step *)timeline->steps->pdata[i])->log;

        printf("%u.%u\n", step->run, step->number);
    }
}

static SpaceUsed measure(const Timeline *timeline)
{
    g_autofree char *released = g_build_filename(timeline->workspace->dir, RELEASED_DIR, NULL);
    SpaceUsed used = space_used(timeline->history);

    used.versions += subtree_size(released);
    return used;
}

/* GLib puts a no-break space before the unit. */
static char *size_text(guint64 size)
{
    g_autofree char *formatted = g_format_size(size);
    GString *text = g_string_new(formatted);

    g_string_replace(text, "\u00a0", " ", 0);
    return g_string_free(text, FALSE);
}

static void add_size(const Listing *listing, json_object *report)
{
    SpaceUsed used = measure(listing->timeline);
    g_autofree char *all = size_text(used.originals + used.versions + used.logs);
    g_autofree char *originals = size_text(used.originals);

    if (report) {
        json_object *size = output_add(report, "size", json_object_new_object());

        output_add_number(size, "originals", (gint64)used.originals);
        output_add_number(size, "versions", (gint64)used.versions);
        output_add_number(size, "logs", (gint64)used.logs);
    } else if (used.originals + used.versions > 0) {
        output_line("History takes %s, with %s of your own files. `wsfs history%s --free` "
                    "deletes the saved versions.",
                    all, originals, listing->job->option);
    }
}

static int free_versions(const Timeline *timeline, bool json)
{
    g_autofree char *released = g_build_filename(timeline->workspace->dir, RELEASED_DIR, NULL);
    Activity *activity = activity_begin("freeing");
    SpaceUsed before = measure(timeline);

    subtree_remove(released, NULL);
    for (guint i = 0; i < timeline->runs->len; i++) {
        const Run *run = timeline->runs->pdata[i];

        if (!run->journal->live)
            space_free_run(timeline->history, run->log->number);
    }

    SpaceUsed after = measure(timeline);
    g_clear_pointer(&activity, activity_end);
    guint64 had = before.originals + before.versions, has = after.originals + after.versions;
    g_autofree char *freed = size_text(had - MIN(has, had));
    if (json) {
        json_object *report = output_report();

        output_add_text(report, "workspace", timeline->workspace->name);
        output_add_number(report, "freed", (gint64)(had - MIN(has, had)));
        output_print(report);
    } else {
        output_line("Freed %s. Undo cannot bring back what the finished runs overwrote or deleted.",
                    freed);
    }
    return 0;
}

static GHashTable *find_steps(const Timeline *timeline, char *const *names)
{
    GHashTable *all = g_hash_table_new(NULL, NULL);

    for (char *const *name = names; *name; name++) {
        g_autoptr(GHashTable) steps = select_steps_of(timeline, *name);
        GHashTableIter each;
        void *step, *record;

        /* With several files, a version would not say whose it is. */
        for (g_hash_table_iter_init(&each, steps); g_hash_table_iter_next(&each, &step, &record);)
            g_hash_table_insert(all, step, names[1] ? NULL : record);
    }
    return all;
}

int history_work(const Work *work, GError **error)
{
    process_require_confined();

    const HistoryJob *job = work->data;
    g_autoptr(Timeline) timeline = load_timeline(work->workspace, 0, error);

    if (timeline && job->names && options_flag(work->options, "free")) {
        text_fail(error, "history: --free takes no path; it frees all saved versions");
        return -1;
    }
    if (!timeline || !report_check_names(work, timeline, error))
        return -1;
    if (options_flag(work->options, "free"))
        return free_versions(timeline, work->options->json);
    if (options_flag(work->options, "names")) {
        print_names(timeline);
        return 0;
    }

    g_autoptr(GHashTable) only = job->names ? find_steps(timeline, job->names) : NULL;
    json_object *report = work->options->json ? output_report() : NULL;
    Listing listing = {timeline, job, only, .label = NULL};
    if (report) {
        output_add_text(report, "workspace", work->workspace->name);
        listing.runs = output_add(report, "runs", json_object_new_array());
        listing.checkpoints = output_add(report, "checkpoints", json_object_new_array());
    } else {
        output_line("Workspace %s: %s", work->workspace->name, work->workspace->project);
    }
    for (guint i = 0; i < timeline->runs->len; i++)
        add_run(&listing, timeline->runs->pdata[i]);
    add_checkpoints(&listing, G_MAXINT64, false);
    if (!report && (timeline->damage || runs_pruned_notice(work->workspace)))
        output_line("INCOMPLETE: %s", timeline->damage ?: runs_pruned_notice(work->workspace));
    if (!only)
        add_size(&listing, report);
    if (report)
        output_print(report);
    return 0;
}
