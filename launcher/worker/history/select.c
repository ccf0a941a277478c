#include "launcher/worker/history/select.h"

#include <string.h>

#include "launcher/store/worktree.h"
#include "launcher/worker/history/load.h"
#include "launcher/worker/history/revert.h"
#include "policy/base/text.h"

/* A run with more records than this has surely done work. */
#define WEIGHED_RECORDS 400000U

bool select_names_ref(char *const *names, const char *ref)
{
    size_t length = strcspn(ref, " ");

    for (char *const *name = names; name && *name; name++)
        if (strlen(*name) == length && strncmp(*name, ref, length) == 0)
            return true;
    return !names;
}

static bool record_changes(const LogRecord *record, const char *name)
{
    if (record->kind == LOG_REF)
        return select_names_ref((char *const[]){(char *)name, NULL}, record->name);
    if (record->kind == LOG_RESULT || record->kind == LOG_NOTE || *name != '/')
        return false;
    return path_below(record->path, name) ||
           (record->kind != LOG_LINK && path_below(record->from, name));
}

GHashTable *select_steps_of(const Timeline *timeline, const char *name)
{
    GHashTable *steps = g_hash_table_new(NULL, NULL);

    for (guint i = 0; i < timeline->runs->len; i++) {
        const Run *run = timeline->runs->pdata[i];
        g_auto(Records) records;

        for (records_open(&records, timeline, run); records.record; records_next(&records)) {
            const LogRecord *record = records.record;
            const LogContent *content = &record->version.content;
            Step *step = record_changes(record, name) ? run_step(run, record->step) : NULL;
            bool saves = content->place == CONTENT_STORED && content->skipped == 0 &&
                         g_str_equal(record->path, name);

            if (step && !g_hash_table_lookup(steps, step))
                g_hash_table_insert(steps, step, GUINT_TO_POINTER(saves ? records.number : 0));
        }
    }
    return steps;
}

/* Whether the choice's net effect includes one of the names. */
static bool changes_any(const Playback *playback, char *const *names)
{
    g_autoptr(GArray) effects = effect_list(playback);
    const char *old, *new;

    for (guint i = 0; i < effects->len; i++) {
        const Effect *effect = &g_array_index(effects, Effect, i);

        if (names_cover_slot(names, effect->slot) ||
            (effect->from && names_cover(names, effect->from)))
            return true;
    }
    for (guint i = 0; i < playback->refs->len; i++) {
        const RefChain *chain = playback->refs->pdata[i];

        if (select_names_ref(names, chain->name) && effect_of_ref(chain, &old, &new))
            return true;
    }
    return false;
}

static Weight weigh(const Timeline *timeline, const Choice *choice, Weight least,
                    char *const *names)
{
    g_autoptr(Playback) playback =
        load_playback(timeline, choice, LOAD_ALONE, names ? G_MAXUINT64 : WEIGHED_RECORDS);

    if (playback->is_cut_short || playback->gaps->len > (timeline->damage != NULL))
        return WEIGHT_WORK;
    if (names)
        return changes_any(playback, names) ? WEIGHT_WORK : WEIGHT_NONE;

    /* Reports and build output are what a run of the tests leaves. */
    g_auto(Tally) tally = effect_tally(timeline, playback);
    if (least == WEIGHT_WORK && tally.weight == WEIGHT_WORK && !tally.git && timeline->git &&
        worktree_ignores_all(timeline->git->top, tally.work))
        return WEIGHT_REBUILT;
    return tally.weight;
}

/*
 * The last run that has a standing step before *end, and those that have begun one since its first.
 * Moves *end to that first step. NULL if there is none.
 */
static Choice *previous_group(const Timeline *timeline, guint *end)
{
    g_autoptr(GHashTable) runs = g_hash_table_new(NULL, NULL);
    Choice *group = choice_new(TIME_START);
    guint awaited = 0;

    while (*end > 0 && (awaited > 0 || g_hash_table_size(runs) == 0)) {
        Step *step = timeline->steps->pdata[--*end];

        if (!step_stands(step))
            continue;
        if (g_hash_table_add(runs, step->run))
            for (guint i = 0; i < step->run->steps->len; i++)
                awaited += step_stands(step->run->steps->pdata[i]);
        g_hash_table_add(group->steps, step);
        awaited--;
    }
    if (g_hash_table_size(runs) == 0)
        g_clear_pointer(&group, choice_free);
    return group;
}

static void add_all(GHashTable *set, GHashTable *more)
{
    GHashTableIter each;
    void *key;

    for (g_hash_table_iter_init(&each, more); g_hash_table_iter_next(&each, &key, NULL);)
        g_hash_table_add(set, key);
}

Choice *select_last(const Timeline *timeline, Weight least, char *const *names, GError **error)
{
    g_autoptr(Choice) choice = choice_new(TIME_START), lighter = NULL;
    Weight heaviest = WEIGHT_NONE;

    for (guint end = timeline->steps->len;;) {
        g_autoptr(Choice) group = previous_group(timeline, &end);

        if (!group)
            break;

        Weight weight = weigh(timeline, group, least, names);
        if (weight >= WEIGHT_LIGHT)
            add_all(choice->steps, group->steps);
        if (weight >= least)
            return g_steal_pointer(&choice);
        if (weight > heaviest) {
            heaviest = weight;
            g_clear_pointer(&lighter, choice_free);
            lighter = g_steal_pointer(&group);
        }
    }
    if (heaviest >= WEIGHT_LIGHT || (lighter && least == WEIGHT_WORK))
        return heaviest >= WEIGHT_LIGHT ? g_steal_pointer(&choice) : g_steal_pointer(&lighter);
    g_set_error(error, WSFS_ERROR, SELECT_EMPTY, "workspace %s has no changes to take back",
                timeline->workspace->name);
    return NULL;
}

/* The run that "7" or "7.3" names, and *step for the latter. */
static Run *find_id(const Timeline *timeline, const char *id, Step **step)
{
    g_auto(GStrv) parts = g_strsplit(id, ".", 2);
    guint64 number = 0, within = 0;
    Run *run = parts[0] && g_ascii_string_to_unsigned(parts[0], 10, 1, G_MAXUINT, &number, NULL)
                   ? timeline_run(timeline, number)
                   : NULL;

    *step = NULL;
    if (!run || !parts[1])
        return run;
    if (g_ascii_string_to_unsigned(parts[1], 10, 1, G_MAXUINT, &within, NULL))
        *step = run_step(run, within);
    return *step ? run : NULL;
}

/* A run that started after this one may have made its first change before it. */
static const Step *first_step_since(const Timeline *timeline, const Run *run)
{
    for (guint i = 0; i < timeline->steps->len; i++) {
        const Step *step = timeline->steps->pdata[i];

        if (step->log->run >= run->log->number)
            return step;
    }
    return NULL;
}

static const LogCheckpoint *find_checkpoint(const Timeline *timeline, const char *id)
{
    for (guint i = timeline->checkpoints->len; *id == '@' && i-- > 0;) {
        const LogCheckpoint *each = &g_array_index(timeline->checkpoints, LogCheckpoint, i);
        g_autofree char *own = timeline_checkpoint_id(each);

        if (g_str_equal(own, id))
            return each;
    }
    return *id ? log_checkpoint_find(timeline->checkpoints, id) : NULL;
}

static bool find_moment(const Timeline *timeline, const char *id, LogTime *moment)
{
    const LogCheckpoint *checkpoint = find_checkpoint(timeline, id);
    Step *named;
    const Run *run = find_id(timeline, id, &named);
    const Step *step = run && !named ? first_step_since(timeline, run) : named;

    if (step)
        *moment = (LogTime){step->log->began.moment, 0};
    else if (checkpoint)
        *moment = (LogTime){checkpoint->at.moment, 0};
    return step || checkpoint;
}

Choice *select_since(const Timeline *timeline, const char *id, GError **error)
{
    LogTime since = TIME_START;

    if (id && !find_moment(timeline, id, &since)) {
        text_fail(error, "--to %s: no step or checkpoint has that id or label", id);
        return NULL;
    }

    Choice *choice = choice_new(since);
    for (guint i = 0; i < timeline->steps->len; i++) {
        Step *step = timeline->steps->pdata[i];

        if (time_compare(step->log->last, since) >= 0)
            g_hash_table_add(choice->steps, step);
        if (run_is_reversal(step->run) && time_compare(step->log->began, since) >= 0)
            g_hash_table_add(choice->reversals, step->run);
    }
    for (guint i = 0; i < timeline->runs->len; i++) {
        Run *run = timeline->runs->pdata[i];

        if (run_is_reversal(run) && time_compare(run->began, since) >= 0)
            g_hash_table_add(choice->reversals, run);
    }
    return choice;
}

Choice *select_alone(const Timeline *timeline, const char *id, GError **error)
{
    Step *step;
    Run *run = find_id(timeline, id, &step);

    if (!run || run->steps->len == 0) {
        text_fail(error, "--step %s: no step or run that changed anything has that id", id);
        return NULL;
    }

    Choice *choice = choice_new(TIME_START);
    if (run_is_reversal(run))
        g_hash_table_add(choice->reversals, run);
    for (guint i = 0; !run_is_reversal(run) && i < run->steps->len; i++)
        if (!step || step == run->steps->pdata[i])
            g_hash_table_add(choice->steps, run->steps->pdata[i]);
    return choice;
}

/* Whether an undo that was limited to some names has taken back what the step did to this one. */
static bool is_partly_undone(const Timeline *timeline, const Step *step, const char *name)
{
    for (guint i = 0; i < timeline->runs->len; i++) {
        const Run *run = timeline->runs->pdata[i];

        for (guint k = 0; run->has_ended && !run->is_reversed && k < run->choices->len; k++) {
            const Choice *choice = run->choices->pdata[k];

            if (choice->names && names_cover(choice->names, name) &&
                g_hash_table_contains(choice->steps, step))
                return true;
        }
    }
    return false;
}

Choice *select_latest(const Timeline *timeline, const char *name)
{
    g_autoptr(GHashTable) steps = select_steps_of(timeline, name);

    for (guint i = timeline->steps->len; i-- > 0;) {
        Step *step = timeline->steps->pdata[i];

        if (!g_hash_table_contains(steps, step) || !step_stands(step) ||
            is_partly_undone(timeline, step, name))
            continue;

        g_autoptr(Choice) choice = choice_new(TIME_START);
        g_hash_table_add(choice->steps, step);
        choice->names = g_strdupv((char *[]){(char *)name, NULL});
        if (weigh(timeline, choice, WEIGHT_TRACE, choice->names) > WEIGHT_NONE)
            return g_steal_pointer(&choice);
    }
    return NULL;
}

Choice *select_redo(const Timeline *timeline, GError **error)
{
    g_autoptr(Choice) choice = choice_new(TIME_START);

    for (guint i = timeline->runs->len; i-- > 0;) {
        Run *run = timeline->runs->pdata[i];

        /* A redo that was killed is taken back too, so that none of its work is taken for others'.
         */
        if (!run_is_reversal(run) || run->is_reversed || (run->is_redo && run->has_ended))
            continue;
        g_hash_table_add(choice->reversals, run);
        if (run->is_redo)
            continue;
        for (guint k = i; k-- > 0 && run_is_reversal(timeline->runs->pdata[k]);) {
            Run *attempt = timeline->runs->pdata[k];

            if (attempt->has_ended ||
                !g_hash_table_contains(((Choice *)run->choices->pdata[0])->reversals, attempt))
                break;
            g_hash_table_add(choice->reversals, attempt);
        }
        return g_steal_pointer(&choice);
    }
    g_set_error(error, WSFS_ERROR, SELECT_EMPTY, "workspace %s has no undo to reverse",
                timeline->workspace->name);
    return NULL;
}

static bool is_attempt_at(const Run *run, const Choice *choice)
{
    GHashTableIter each;
    void *step;
    bool has_any = false;

    for (guint i = 0; i < run->choices->len; i++) {
        const Choice *own = run->choices->pdata[i];

        if (time_compare(own->since, choice->since) < 0)
            return false;
        for (g_hash_table_iter_init(&each, own->steps);
             g_hash_table_iter_next(&each, &step, NULL);) {
            if (run_is_reversal(((Step *)step)->run))
                continue;
            if (!g_hash_table_contains(choice->steps, step))
                return false;
            has_any = true;
        }
    }
    return has_any;
}

void select_add_attempts(const Timeline *timeline, Choice *choice)
{
    for (guint i = 0; i < timeline->runs->len; i++) {
        Run *run = timeline->runs->pdata[i];

        if (!run->is_reversed && is_attempt_at(run, choice)) {
            g_hash_table_add(choice->reversals, run);
            add_all(choice->reversals, ((Choice *)run->choices->pdata[0])->reversals);
        }
    }
}
