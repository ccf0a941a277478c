#include "launcher/history/range.h"

#include <string.h>

#include "fs/record/format.h"
#include "fs/record/git_state.h"
#include "fs/record/scope.h"
#include "launcher/history/history.h"
#include "launcher/history/playback.h"
#include "policy/base/text.h"
#include "policy/rules/rule.h"

static bool has_run(const unsigned *runs, guint count, unsigned run)
{
    while (count > 0 && runs[count - 1] != run)
        count--;
    return count > 0;
}

static bool is_among(const GArray *runs, unsigned run)
{
    return has_run((const unsigned *)(void *)runs->data, runs->len, run);
}

static Range *range_new(const Timeline *timeline, guint64 moment, const GPtrArray *steps,
                        const GPtrArray *counting)
{
    Range *range = g_new0(Range, 1);

    range->moment = moment;
    range->runs = g_array_new(FALSE, FALSE, sizeof(unsigned));
    range->set = playback_steps(timeline, steps, counting);
    for (guint i = 0; i < counting->len; i++) {
        const Step *step = counting->pdata[i];

        /* Of those that cancel out, the first says enough. */
        if ((i == 0 || step_stands(step)) && !is_among(range->runs, step->id.run))
            g_array_append_val(range->runs, step->id.run);
    }
    return range;
}

bool range_has_run(const Range *range, unsigned run)
{
    return is_among(range->runs, run);
}

void range_free(Range *range)
{
    changeset_free(range->set);
    g_array_unref(range->runs);
    g_free(range);
}

/* What is there to replay. Steps that were undone and their undoing cancel out. */
static Range *since(const Timeline *timeline, guint64 moment, bool only_standing)
{
    g_autoptr(GPtrArray) steps = g_ptr_array_new();
    g_autoptr(GPtrArray) counting = g_ptr_array_new();

    for (guint i = 0; i < timeline->steps->len; i++) {
        Step *step = timeline->steps->pdata[i];

        if (step->id.moment >= moment)
            g_ptr_array_add(steps, step);
        if (step->id.moment >= moment && (!only_standing || step_stands(step)))
            g_ptr_array_add(counting, step);
    }

    Range *range = range_new(timeline, moment, steps, counting);
    range->only_standing = only_standing;
    return range;
}

static void note_dropped(Range *range)
{
    range->lacks_steps = true;
    g_ptr_array_add(
        range->set->gaps,
        g_strdup(
            "its first steps are no longer kept: they gave way to later ones under undo-limit"));
}

static Range *range_since_moment(const Timeline *timeline, guint64 moment)
{
    Range *range = since(timeline, moment, false);

    if (moment <= timeline->dropped)
        note_dropped(range);
    return range;
}

Range *range_again(const Timeline *timeline, const Reversal *undo)
{
    return since(timeline, undo->target, false);
}

Range *range_renew(const Range *old, const Timeline *timeline)
{
    Range *range = since(timeline, old->moment, old->only_standing);

    if (old->lacks_steps)
        note_dropped(range);
    return range;
}

/* Adds the overlapping runs that stand before the step at `end`. Returns their first's index. */
static guint extend(const Timeline *timeline, GArray *runs, guint end)
{
    guint first = end;

    for (guint i = end; i-- > 0;) {
        const Step *step = timeline->steps->pdata[i];

        /* Steps that began at one moment can only be taken back together. */
        if (!step_stands(step) ||
            (first < end && !is_among(runs, step->id.run) &&
             step->id.moment != ((const Step *)timeline->steps->pdata[first])->id.moment))
            continue;
        for (guint j = i; j < first; j++) {
            const Step *between = timeline->steps->pdata[j];

            if (step_stands(between) && !is_among(runs, between->id.run))
                g_array_append_val(runs, between->id.run);
        }
        first = i;
    }
    return first;
}

static bool has_steps(const Timeline *timeline, unsigned run, unsigned number)
{
    for (guint i = 0; i < timeline->steps->len; i++) {
        const StepId *id = &((const Step *)timeline->steps->pdata[i])->id;

        if (id->run == run && (number == 0 || id->number == number))
            return true;
    }
    return false;
}

static bool fail_unsaved(unsigned run, GError **error)
{
    return text_fail(
        error,
        "run %u has nothing saved: it ran with undo-limit 0, a full disk or an older "
        "wsfs, or its steps gave way to later ones; `wsfs history` lists what --to can reach",
        run);
}

/* Whether a run that saves would have a step for the change. */
static bool makes_step(const Timeline *timeline, Scope *scope, const HistoryChange *change)
{
    const char *path = change->path;
    PolicySight sight = {.in_git_dir = timeline_is_gits(timeline, path), .rule = &(Rule){0}};
    size_t top;
    ScopeKind kind = *path == '/' ? scope_of(scope, path, change->mode, &sight, &top) : SCOPE_NONE;

    if (kind != SCOPE_REFS)
        return kind != SCOPE_NONE && kind != SCOPE_INDEX;
    /* Git writes a loose ref only to change it, but packs refs and writes a HEAD again as it was.
     */
    return change->kind == RECORD_RENAME &&
           strstr(path_below(path, timeline->git->common_dir) ?: "", "refs/") &&
           !g_str_has_suffix(path, "/HEAD") && !g_str_has_suffix(path, "/" STASH_REF);
}

bool range_lacks_run(const Timeline *timeline, unsigned number)
{
    if (has_steps(timeline, number, 0))
        return false;

    g_autoptr(HistoryRun) run = history_read(timeline->workspace, number);
    Scope *scope = scope_new(timeline->workspace->project, timeline->git, false);
    bool lacks = false;
    for (guint i = 0; !lacks && i < run->changes->len; i++)
        lacks = makes_step(timeline, scope, &g_array_index(run->changes, HistoryChange, i));
    scope_free(scope);
    return lacks;
}

/* Undo must not pass over a run that it cannot take back. */
static bool check_later_runs(const Timeline *timeline, const GArray *runs, GError **error)
{
    g_autoptr(GArray) numbers = runs_list(timeline->workspace, error);

    for (guint i = numbers ? numbers->len : 0; i-- > 0;) {
        unsigned number = g_array_index(numbers, unsigned, i);

        if (runs && is_among(runs, number))
            break;
        if (range_lacks_run(timeline, number))
            return fail_unsaved(number, error);
    }
    return numbers != NULL;
}

/* To go back to a moment in the middle of an undo would reverse that undo. */
static guint64 outside_undo(const Timeline *timeline, guint64 moment)
{
    for (guint i = timeline->reversals->len; i-- > 0;) {
        const Reversal *undo = &g_array_index(timeline->reversals, Reversal, i);

        if (g_str_equal(undo->kind, REVERSAL_UNDO) && undo->begin <= moment && moment < undo->end)
            moment = undo->target;
    }
    return moment;
}

/* Adds what has come after the runs, from their `first` step on, and cancels out. */
static Range *widen(Range *own, guint first)
{
    const Timeline *timeline = own->set->timeline;
    const StepId *id = &((const Step *)timeline->steps->pdata[first])->id;
    const Step *last = timeline->steps->pdata[timeline->steps->len - 1];
    bool is_all = range_has_run(own, last->id.run);

    for (guint i = first; i < timeline->steps->len; i++)
        is_all &= step_stands(timeline->steps->pdata[i]);
    own->moment = outside_undo(timeline, id->moment);
    own->only_standing = true;
    if (!is_all || own->moment != id->moment) {
        g_autoptr(Range) wider = since(timeline, own->moment, true);
        Changeset *set = wider->set;

        wider->set = own->set;
        own->set = set;
        if (timeline->dropped > 0 && !has_steps(timeline, id->run, 1))
            note_dropped(own);
    }
    return own;
}

Range *range_last(const Timeline *timeline, GError **error)
{
    g_autoptr(GArray) runs = g_array_new(FALSE, FALSE, sizeof(unsigned));

    for (guint end = timeline->steps->len, first; (first = extend(timeline, runs, end)) < end;
         end = first) {
        g_autoptr(Range) own =
            range_of_runs(timeline, (const unsigned *)(void *)runs->data, runs->len);

        if (changeset_count(own->set).any || own->set->has_unsaved || own->set->gaps->len > 0)
            return check_later_runs(timeline, runs, error) ? widen(g_steal_pointer(&own), first)
                                                           : NULL;
        g_array_set_size(runs, 0);
    }
    if (check_later_runs(timeline, NULL, error))
        g_set_error(error, WSFS_ERROR, RANGE_EMPTY, "workspace %s has no changes to take back",
                    timeline->workspace->name);
    return NULL;
}

/* The latest of that label or id. A run cannot take over a label of the user's. */
static const Checkpoint *find_checkpoint(const Timeline *timeline, const char *name)
{
    const Checkpoint *found = NULL;

    for (guint i = 0; *name && i < timeline->checkpoints->len; i++) {
        const Checkpoint *checkpoint = &g_array_index(timeline->checkpoints, Checkpoint, i);
        g_autofree char *id = g_strdup_printf(CHECKPOINT_ID, checkpoint->moment);

        if ((g_str_equal(checkpoint->label, name) || g_str_equal(id, name)) &&
            (!found || found->run || !checkpoint->run))
            found = checkpoint;
    }
    return found;
}

Range *range_since(const Timeline *timeline, const char *step, GError **error)
{
    const Checkpoint *checkpoint = find_checkpoint(timeline, step);

    if (checkpoint)
        return range_since_moment(timeline, checkpoint->moment);
    for (guint i = 0; i < timeline->steps->len; i++) {
        const StepId *id = &((const Step *)timeline->steps->pdata[i])->id;
        g_autofree char *full = g_strdup_printf("%u.%u", id->run, id->number);
        g_autofree char *run = g_strdup_printf("%u", id->run);

        if (g_str_equal(step, full) || g_str_equal(step, run)) {
            Range *range = since(timeline, id->moment, false);

            if (g_str_equal(step, run) && id->number > 1 && timeline->dropped > 0)
                note_dropped(range);
            return range;
        }
    }

    guint64 number = 0;
    g_autofree char *journal = g_ascii_string_to_unsigned(step, 10, 1, G_MAXINT, &number, NULL)
                                   ? runs_journal_path(timeline->workspace, (unsigned)number)
                                   : NULL;
    if (journal && access(journal, F_OK) == 0)
        fail_unsaved((unsigned)number, error);
    else
        text_fail(error,
                  "--to %s: no step or checkpoint has that id or label; `wsfs history` lists them",
                  step);
    return NULL;
}

/* The first and last attempt of the undo that a redo would reverse. False if there is none. */
static bool find_undo(const Timeline *timeline, guint *first, guint *last)
{
    const Reversal *all = (const Reversal *)(void *)timeline->reversals->data;
    guint64 redone = G_MAXUINT64;

    for (guint i = timeline->reversals->len; i-- > 0;) {
        if (all[i].begin >= redone)
            continue;
        if (g_str_equal(all[i].kind, REVERSAL_REDO)) {
            redone = all[i].end ? all[i].target : redone;
            continue;
        }
        for (*first = *last = i;
             *first > 0 && !all[*first - 1].end && all[*first - 1].target == all[i].target;)
            --*first;
        return true;
    }
    return false;
}

Range *range_redo(const Timeline *timeline, GError **error)
{
    g_autoptr(GPtrArray) steps = g_ptr_array_new();
    g_autoptr(GPtrArray) counting = g_ptr_array_new();
    guint first, last;

    if (!find_undo(timeline, &first, &last)) {
        g_set_error(error, WSFS_ERROR, RANGE_EMPTY, "workspace %s has no undo to reverse",
                    timeline->workspace->name);
        return NULL;
    }

    guint64 moment = g_array_index(timeline->reversals, Reversal, first).begin;
    unsigned last_run = g_array_index(timeline->reversals, Reversal, last).run;
    for (guint i = 0; i < timeline->steps->len; i++) {
        Step *step = timeline->steps->pdata[i];

        if (step->id.moment < moment || step_stands(step))
            continue;
        g_ptr_array_add(steps, step);
        if (step->is_reversal && step->id.run <= last_run)
            g_ptr_array_add(counting, step);
    }

    Range *range = range_new(timeline, moment, steps, counting);
    if (moment <= timeline->dropped)
        note_dropped(range);
    return range;
}

Range *range_of_runs(const Timeline *timeline, const unsigned *runs, guint count)
{
    g_autoptr(GPtrArray) steps = g_ptr_array_new();

    for (guint i = 0; i < timeline->steps->len; i++) {
        Step *step = timeline->steps->pdata[i];

        if (step_stands(step) && has_run(runs, count, step->id.run))
            g_ptr_array_add(steps, step);
    }

    Range *range = range_new(timeline, 0, steps, steps);
    for (guint i = 0; timeline->dropped > 0 && i < range->runs->len; i++)
        if (!has_steps(timeline, g_array_index(range->runs, unsigned, i), 1))
            note_dropped(range);
    return range;
}

GPtrArray *range_rules(const Range *range)
{
    GPtrArray *rules = g_ptr_array_new_with_free_func((GDestroyNotify)rule_free);
    g_autoptr(GHashTable) seen = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);

    for (guint i = 0; i < range->set->rules->len; i++) {
        const StepRecord *record = range->set->rules->pdata[i];

        if (!g_hash_table_add(seen, g_strjoin(" ", record->path, record->more, NULL)))
            continue;
        for (RuleVerb verb = 0; verb < RULE_GUARD; verb++) {
            Rule *rule = g_str_equal(rule_verb_name(verb), record->path)
                             ? rule_new(verb, record->more, "the run", NULL)
                             : NULL;

            if (rule)
                g_ptr_array_add(rules, rule);
        }
    }
    return rules;
}
