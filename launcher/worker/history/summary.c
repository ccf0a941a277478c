/* The line with which a run ends. The user has not asked for it, so its cost is bounded. */
#include "launcher/sandbox/process.h"
#include "launcher/worker/held_report.h"
#include "launcher/worker/history/effect.h"
#include "launcher/worker/history/load.h"
#include "launcher/worker/history/report.h"
#include "policy/base/text.h"

#define RECORD_LIMIT 100000U
#define LOST_SHOWN 3U

static void append_losses(GString *line, const Timeline *timeline, const Run *run,
                          const Tally *tally)
{
    g_autoptr(GPtrArray) pushes = g_ptr_array_new();

    if (tally->lost->len > 0)
        g_string_append_printf(line, ", of which %u could not be saved (", tally->lost->len);
    for (guint i = 0; i < MIN(tally->lost->len, LOST_SHOWN); i++)
        g_string_append_printf(
            line, "%s%s", i > 0 ? ", " : "",
            history_short_path(tally->lost->pdata[i], timeline->workspace->project));
    if (tally->lost->len > 0)
        g_string_append(line, tally->lost->len > LOST_SHOWN ? ", ...)" : ")");
    report_find_pushes(run, 0, pushes);
    if (pushes->len > 0)
        g_string_append_printf(line, ", and %u push%s cannot be taken back", pushes->len,
                               pushes->len == 1 ? "" : "es");
}

static void tell_of_changes(const Timeline *timeline, const Run *run, const char *option)
{
    g_autoptr(Choice) choice = choice_new(TIME_START);

    for (guint i = 0; i < run->steps->len; i++)
        g_hash_table_add(choice->steps, run->steps->pdata[i]);

    g_autoptr(Playback) playback = load_playback(timeline, choice, LOAD_ALONE, RECORD_LIMIT);
    g_auto(Tally) tally = effect_tally(timeline, playback);
    g_autofree char *count =
        playback->is_cut_short ? NULL : effect_count_text(tally.files, tally.refs);
    g_autoptr(GString) losses = g_string_new(NULL);
    const char *changed = count;

    append_losses(losses, timeline, run, &tally);
    if (playback->gaps->len > 0 || run->log->is_incomplete)
        g_string_append(losses, ", and not all is on record");
    if (!changed && (playback->is_cut_short || run->log->is_incomplete))
        changed = "files";
    else if (!changed && tally.weight == WEIGHT_WORK)
        changed = "git's state";
    if (changed)
        text_warn("%s changed%s; see `wsfs diff%s`, or take it back with `wsfs undo%s`", changed,
                  losses->str, option, option);
    else if (losses->len > 0)
        text_warn("no file changed%s; see `wsfs review%s`", losses->str, option);
}

int summary_work(const Work *work, G_GNUC_UNUSED GError **error)
{
    process_require_confined();

    const HistoryJob *job = work->data;
    g_autoptr(Timeline) timeline = job->run ? load_timeline(work->workspace, job->run, NULL) : NULL;
    const Run *run = timeline ? timeline_run(timeline, job->run) : NULL;

    if (run)
        tell_of_changes(timeline, run, job->option);
    held_warn(work->workspace, job->start, job->option);
    return 0;
}
