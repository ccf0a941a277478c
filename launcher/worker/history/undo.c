/* The second worker of `undo` and `redo`: replay, survey, plan, apply, report. */
#include "fs/history/checkpoint.h"
#include "fs/history/space.h"
#include "launcher/common/activity.h"
#include "launcher/sandbox/process.h"
#include "launcher/worker/held_list.h"
#include "launcher/worker/history/apply.h"
#include "launcher/worker/history/load.h"
#include "launcher/worker/history/revert.h"
#include "launcher/worker/history/survey.h"
#include "launcher/worker/history/undo_refs.h"
#include "launcher/worker/own_run.h"
#include "policy/base/stamp.h"
#include "policy/base/text.h"

#define MOST_WAITS 12

typedef struct {
    Outcomes *outcomes;
    Disk disk;
    Direct *host; /* NULL in a dry run, like `saver` */
    Saver *saver;
    bool force;
} Undo;

/* The saved versions that the slot has had, and that it neither has nor gets. */
static GPtrArray *list_versions(const Undo *undo, const Slot *slot)
{
    const HistoryJob *job = undo->outcomes->work->data;
    g_autoptr(GPtrArray) commands = g_ptr_array_new_with_free_func(g_free);

    for (const Span *span = slot->spans; span; span = span->earlier) {
        const Version *version = span->before;
        const Content *content = version ? version->content : NULL;
        g_auto(Bytes) bytes = {.fd = -1};

        if (!content || content->saved.place != CONTENT_STORED || content->saved.skipped > 0 ||
            disk_open(&undo->disk, version, false, &bytes) < 0 ||
            (slot->verdict != VERDICT_FAILED && disk_same(&undo->disk, version, slot->want)))
            continue;
        report_add_once(commands, g_strdup_printf("wsfs show%s %u:%u", job->option, content->run,
                                                  content->record));
    }
    return commands->len > 0 ? g_steal_pointer(&commands) : NULL;
}

static void tell(const Undo *undo, const Tree *tree, const Slot *slot)
{
    static const OutcomeKind kinds[] = {
        [VERDICT_CLEAN] = OUTCOME_RESTORED,  [VERDICT_MERGED] = OUTCOME_MERGED,
        [VERDICT_FORCED] = OUTCOME_RESTORED, [VERDICT_KEPT] = OUTCOME_KEPT,
        [VERDICT_FAILED] = OUTCOME_FAILED,
    };
    OutcomeKind kind = kinds[slot->verdict];

    /* Git's objects and reflogs go untold. */
    if (slot->verdict == VERDICT_NONE || (!slot->reason && slot->flags & LOG_ADDITIVE))
        return;
    if (!slot->reason && (!slot->want || slot->want == tree->unheld))
        kind = slot->want ? OUTCOME_RESTORED : OUTCOME_REMOVED;

    g_autofree char *path = slot->reason ? slot_path(slot) : slot_first_path(slot);
    Outcome *outcome = outcomes_add(undo->outcomes, kind, path, slot->reason);
    if (slot->verdict >= VERDICT_FORCED)
        outcome->versions = list_versions(undo, slot);
}

static void list_not_saved(Outcomes *outcomes, const Tree *tree, char *const *names)
{
    g_autoptr(GPtrArray) slots = tree_slots(tree);
    g_autoptr(GHashTable) seen = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);

    for (guint i = 0; i < slots->len; i++) {
        const Slot *slot = slots->pdata[i];

        if (!(slot->flags & LOG_EXCLUDED) || slot->top == 0 || !slot->spans ||
            slot->verdict != VERDICT_NONE || !names_cover_slot(names, slot))
            continue;

        g_autofree char *path = slot_path(slot);
        char *top = g_strndup(path, slot->top);
        if (g_hash_table_add(seen, top))
            g_ptr_array_add(outcomes->not_saved,
                            g_strdup(history_short_path(top, outcomes->work->workspace->project)));
    }
}

static bool has_live_run(const Timeline *timeline)
{
    for (guint i = 0; i < timeline->runs->len; i++) {
        const Run *run = timeline->runs->pdata[i];

        if (run->log->is_live && !run_is_reversal(run) && run->steps->len > 0)
            return true;
    }
    return false;
}

static bool awaits_result(const Tree *tree)
{
    g_autoptr(GPtrArray) slots = tree_slots(tree);
    gint64 now = stamp_now();

    for (guint i = 0; i < slots->len; i++) {
        const Version *version = ((const Slot *)slots->pdata[i])->now;

        if (version_is_regular(version) && version->is_chosen && version->deadline > now)
            return true;
    }
    return false;
}

/* Until a live run has told how it left an open file, the user's edit would pass for the run's. */
static Playback *replay(const Timeline *timeline, const Choice *choice)
{
    Playback *playback = load_playback(timeline, choice, LOAD_WITH_OTHERS, G_MAXUINT64);

    for (int i = 0; i < MOST_WAITS && has_live_run(timeline) && awaits_result(playback->tree);
         i++) {
        playback_free(playback);
        g_usleep(LOG_RESULT_DELAY / 1000);
        playback = load_playback(timeline, choice, LOAD_WITH_OTHERS, G_MAXUINT64);
    }
    return playback;
}

static bool take_back(const Undo *undo, const Choice *choice, GError **error)
{
    Outcomes *outcomes = undo->outcomes;
    g_autoptr(Activity) activity = activity_begin("taking back");
    g_autoptr(Playback) playback = replay(outcomes->timeline, choice);
    g_autoptr(GList) runs = g_hash_table_get_keys(playback->runs);
    Tree *tree = playback->tree;

    for (const GList *run = runs; run; run = run->next)
        g_hash_table_add(outcomes->runs, run->data);
    for (guint i = 0; i < playback->gaps->len; i++)
        report_add_once(outcomes->gaps, g_strdup(playback->gaps->pdata[i]));
    report_pruned(outcomes->timeline, choice, outcomes->gaps);

    survey_disk(tree, &undo->disk, undo->host);
    survey_links(tree, &undo->disk, outcomes->work->workspace->project);

    g_autoptr(GPtrArray) actions = revert_plan(tree, &undo->disk, choice->names,
                                               undo->force ? REVERT_FORCING : REVERT_KEEPING);
    if (undo->host)
        apply_actions(tree, &undo->disk, undo->host, actions);
    for (guint i = 0; i < actions->len; i++)
        tell(undo, tree, actions->pdata[i]);
    list_not_saved(outcomes, tree, choice->names);
    return undo_refs(outcomes, playback, choice->names, undo->force, undo->saver, error);
}

/* One note for each name, so that none grows too long. */
static bool write_notes(Saver *saver, const Timeline *timeline, const Choice *choice,
                        GError **error)
{
    for (guint i = 0; choice->names ? choice->names[i] != NULL : i == 0; i++) {
        g_autofree char *text = choice_format(
            timeline, choice, (char *[]){choice->names ? choice->names[i] : NULL, NULL});

        if ((errno = -saver_note(saver, text)))
            return text_fail_errno(error, "record the undo in %s", timeline->workspace->dir);
    }
    return true;
}

/* What live runs do from here on is in new steps, which this undo leaves alone. */
static bool end_steps(const Workspace *workspace, GError **error)
{
    g_auto(Fd) dir = space_open(workspace->dir, true);
    gint64 moment = dir < 0 ? dir : checkpoint_cut(dir);

    errno = (int)-MIN(moment, 0);
    return moment >= 0 || text_fail_errno(error, "record the undo in %s", workspace->dir);
}

static int run_undo(const Work *work, OwnRun *run, Direct *host, GError **error)
{
    g_autoptr(Timeline) timeline = load_timeline(work->workspace, 0, error);

    if (!timeline)
        return -1;

    g_autoptr(GPtrArray) choices = report_read_choices(work, timeline);
    g_auto(Outcomes) outcomes = outcomes_new(work, timeline, choices);
    const Undo undo = {&outcomes,
                       {timeline->dir, timeline->history, run->direct, run->held},
                       host,
                       run->config.saver,
                       !outcomes.is_redo && options_flag(work->options, "force")};

    for (guint i = 0; undo.saver && i < choices->len; i++)
        if (!write_notes(undo.saver, timeline, choices->pdata[i], error))
            return -1;
    for (guint i = 0; i < choices->len; i++)
        if (!take_back(&undo, choices->pdata[i], error))
            return -1;
    return outcomes_print(&outcomes);
}

int undo_work(const Work *work, GError **error)
{
    process_require_confined();

    g_autoptr(OwnRun) run = own_run_new(work->plan, true, error);
    if (!run)
        return -1;
    if (work->run == 0)
        return run_undo(work, run, NULL, error);
    if (!end_steps(work->workspace, error) ||
        !own_run_record(run, work->run, work->journal_fd, error))
        return -1;

    FsConfig unheld = run->config;
    unheld.held = NULL;

    Direct *host = direct_new(&unheld);
    int status = run_undo(work, run, host, error);
    direct_free(host);
    held_tidy(work->workspace);
    return status;
}
