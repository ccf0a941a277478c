/* The second worker of `wsfs diff`. */
#include <signal.h>
#include <stdio.h>

#include "launcher/common/activity.h"
#include "launcher/sandbox/process.h"
#include "launcher/worker/held_report.h"
#include "launcher/worker/history/load.h"
#include "launcher/worker/history/patch.h"
#include "launcher/worker/history/report.h"
#include "launcher/worker/history/revert.h"
#include "launcher/worker/history/task_work.h"
#include "launcher/worker/own_run.h"
#include "policy/base/text.h"

#define HELD_SHOWN 20U
#define BAR_WIDTH 40

/* Whatever the user's settings say, `git apply` has to take it. */
#define DIFF                                                                                       \
    "diff", "--no-ext-diff", "--no-textconv", "--no-relative", "--src-prefix=a/",                  \
        "--dst-prefix=b/", "-M"

static void ignore_signal(int number G_GNUC_UNUSED)
{
}

static int print_patch(const Patch *patch, GError **error)
{
    const char *form = isatty(STDOUT_FILENO) ? "--patch" : "--binary";
    g_auto(GStrv) arguments =
        program_join(GIT_ARGUMENTS(DIFF, form, output_has_colour() ? NULL : "--no-color"),
                     (const char *const *)patch->range);

    /* Ctrl-C is the pager's. A handler, unlike SIG_IGN, is not inherited. */
    (void)signal(SIGINT, ignore_signal);
    int status = host_git_run_on(patch->git, (const char *const *)arguments,
                                 (const int[]){-1, -1, -1}, error);
    if (status > 0 && status < 128)
        text_fail(error, "git diff: exit status %d", status);
    return status == 0 || status >= 128 ? status : -1;
}

static void print_stats(const GArray *stats)
{
    gint64 added = 0, removed = 0;

    for (guint i = 0; i < stats->len; i++) {
        const PatchStat *file = &g_array_index(stats, PatchStat, i);
        gint64 lines = file->added + file->removed, scale = MAX(lines, BAR_WIDTH);
        g_autofree char *name =
            g_strconcat(file->from ?: "", file->from ? " => " : "", file->path, NULL);

        if (file->added < 0) {
            output_line(" %-40s | binary or large", name);
            continue;
        }

        g_autofree char *plus = g_strnfill((file->added * BAR_WIDTH + scale - 1) / scale, '+');
        g_autofree char *minus = g_strnfill((file->removed * BAR_WIDTH + scale - 1) / scale, '-');
        g_autofree char *shown = text_escape(name);
        printf(" %-40s | %5" G_GINT64_FORMAT " ", shown, lines);
        output_word(COLOUR_GREEN, plus);
        output_word(COLOUR_RED, minus);
        putchar('\n');
        added += file->added;
        removed += file->removed;
    }
    if (stats->len > 0)
        printf(" %u file%s changed, %" G_GINT64_FORMAT " insertions(+), %" G_GINT64_FORMAT
               " deletions(-)\n",
               stats->len, stats->len == 1 ? "" : "s", added, removed);
}

static GPtrArray *list_held(const Work *work)
{
    GPtrArray *held = held_list(work->workspace);

    for (guint i = held->len; i-- > 0;)
        if (!names_cover(((const HistoryJob *)work->data)->names,
                         ((const HeldChange *)held->pdata[i])->entry->path))
            g_ptr_array_remove_index(held, i);
    return held;
}

static void print_json(const Work *work, const GArray *stats, const GPtrArray *notes)
{
    g_autoptr(GPtrArray) held = list_held(work);
    json_object *report = output_report();

    output_add_text(report, "workspace", work->workspace->name);
    output_add(report, "files", patch_stats_json(stats));
    output_add(report, "incomplete", output_strings(notes));
    output_add(report, "held", held_json(held, work->workspace));
    output_print(report);
}

/* The patch has none of git's own files, and does not say which of the others are held. */
static void print_notes(const Work *work, const GPtrArray *notes)
{
    g_autoptr(GPtrArray) held = list_held(work);

    fflush(stdout);
    for (guint i = 0; i < notes->len; i++)
        text_warn("%s", (const char *)notes->pdata[i]);
    for (guint i = 0; i < MIN(held->len, HELD_SHOWN); i++)
        text_warn("held from the host: %s",
                  history_short_path(((const HeldChange *)held->pdata[i])->entry->path,
                                     work->workspace->project));
    if (held->len > HELD_SHOWN)
        text_warn("and %u more; see `wsfs review%s`", held->len - HELD_SHOWN,
                  ((const HistoryJob *)work->data)->option);
}

/* A file outside the workspace that an older wsfs let a run change can only be read with its rule.
 */
static char *advise_rules(const Work *work, const Timeline *timeline, const GPtrArray *choices)
{
    const HistoryJob *job = work->data;
    g_autofree char *rules = report_missing_rules(work, timeline, choices);
    g_autoptr(GString) words = g_string_new(rules);

    if (!*rules || !job->names)
        return NULL;
    for (const char *const *option = (const char *const[]){"to", "step", NULL}; *option; option++) {
        if (options_value(work->options, *option)) {
            g_string_append_printf(words, " --%s", *option);
            report_append_word(words, options_value(work->options, *option));
        }
    }
    for (char **name = job->names; *name; name++)
        report_append_word(words, *name);
    return g_strdup_printf("`wsfs diff%s%s` has the rights that the run says it had", job->option,
                           words->str);
}

static bool wants_only_counts(const Options *options)
{
    return options->json || options_flag(options, "stat");
}

static int show_patch(const Work *work, const Patch *patch, const GPtrArray *notes, GError **error)
{
    bool only_counts = wants_only_counts(work->options);
    g_autoptr(GArray) stats = only_counts ? patch_stats(patch, error) : NULL;

    if (only_counts && !stats)
        return -1;
    if (work->options->json) {
        print_json(work, stats, notes);
        return 0;
    }

    int status = stats ? 0 : print_patch(patch, error);
    if (stats)
        print_stats(stats);
    if (status >= 0)
        print_notes(work, notes);
    return status;
}

static int show_task(const Work *work, const TaskWork *task, GError **error)
{
    g_autoptr(GPtrArray) notes = g_ptr_array_new_with_free_func(g_free);

    report_add_once(notes, task_work_doubt(task));
    return show_patch(work, task->patch, notes, error);
}

static int show_choice(const Work *work, const Timeline *timeline, const GPtrArray *choices,
                       const Disk *disk, GError **error)
{
    const Options *options = work->options;
    Choice *choice = choices->pdata[0];
    const PatchRequest request = {timeline, disk, ((const HistoryJob *)work->data)->names,
                                  .as_left = options_value(options, "step") != NULL,
                                  .only_counts = wants_only_counts(options)};

    choice->has_undone = request.as_left;

    Activity *activity = activity_begin("comparing");
    g_autoptr(Playback) playback = load_playback(timeline, choice, LOAD_WITH_OTHERS, G_MAXUINT64);
    g_autoptr(Patch) patch = patch_new(playback->tree, &request, error);
    g_clear_pointer(&activity, activity_end);
    if (!patch)
        return -1;

    GPtrArray *notes = playback->gaps;
    report_pruned(timeline, choice, notes);
    if (patch->omitted->len > 0)
        report_add_once(patch->omitted, advise_rules(work, timeline, choices));
    g_ptr_array_extend_and_steal(notes, g_steal_pointer(&patch->omitted));
    return show_patch(work, patch, notes, error);
}

int diff_work(const Work *work, GError **error)
{
    process_require_confined();

    g_autoptr(Timeline) timeline = load_timeline(work->workspace, 0, error);
    g_autoptr(OwnRun) run =
        timeline ? own_run_new(work->plan, runs_have_held(work->workspace), error) : NULL;
    if (!run)
        return -1;

    g_autoptr(TaskWork) task = NULL;
    if (options_flag(work->options, "all") &&
        !task_work_find(timeline, ((const HistoryJob *)work->data)->names, &task, error))
        return -1;
    if (task)
        return show_task(work, task, error);

    g_autoptr(GPtrArray) choices = report_read_choices(work, timeline);
    const Disk disk = {timeline->dir, timeline->history, run->direct, run->held};
    if (choices->len > 0)
        return show_choice(work, timeline, choices, &disk, error);
    if (work->options->json)
        print_json(work, NULL, choices);
    return 0;
}
