#include "launcher/history/review.h"

#include <string.h>

#include "policy/base/text.h"

#define LINKED_SHOWN 5U

static void shorten(char *path, const char *project)
{
    const char *shorter = path ? history_short_path(path, project) : NULL;

    if (shorter)
        memmove(path, shorter, strlen(shorter) + 1);
}

/* Neither a file of the project's that is moved into a git directory, nor a hook moved aside. */
static bool is_routine_source(const Review *review, const EffectEntry *entry)
{
    return timeline_is_gits(review->timeline, entry->from) &&
           !notable_find(entry->from, entry->mode, true, NULL);
}

/* Where its guards were in force, all that reached a config is harmless or has a detail. */
static bool is_validated_config(const Review *review, const EffectEntry *entry)
{
    const Changeset *set = review->range->set;

    if (entry->kind != EFFECT_CHANGED || entry->detail ||
        !(g_str_has_suffix(entry->path, "/config") ||
          g_str_has_suffix(entry->path, "/config.worktree")))
        return false;
    for (guint i = 0; i < set->rules->len; i++)
        if (g_str_equal(((const StepRecord *)set->rules->pdata[i])->path,
                        rule_verb_name(RULE_NO_GUARD)))
            return false;
    /* The rules are on record only with the steps. */
    for (guint i = 0; i < review->runs->len; i++)
        if (!range_has_run(review->range, ((const HistoryRun *)review->runs->pdata[i])->number))
            return false;
    return true;
}

static bool is_bytecode(const EffectEntry *entry)
{
    return strstr(entry->path, "/__pycache__/")
               ? g_str_has_suffix(entry->path, ".pyc") && !entry->from
               : g_str_has_suffix(entry->path, "/__pycache__") && S_ISDIR(entry->mode) &&
                     !entry->from;
}

static void add_item(Review *review, EffectEntry *entry)
{
    bool in_git =
        timeline_is_gits(review->timeline, entry->path) && !g_str_has_suffix(entry->path, "/.git");
    const Notable *notable = notable_find(entry->path, entry->mode, in_git, entry->detail);
    ReviewItem item = {.entry = entry, .notable = entry->kind == EFFECT_DELETED ? NULL : notable};

    if (is_bytecode(entry))
        return;
    if (in_git && (!notable || is_validated_config(review, entry)) &&
        (!entry->from || is_routine_source(review, entry))) {
        review->git_files++;
        return;
    }
    shorten(entry->path, review->timeline->workspace->project);
    shorten(entry->from, review->timeline->workspace->project);
    g_array_append_val(review->items, item);
}

static void add_once(GPtrArray *strings, const char *string)
{
    if (string && !g_ptr_array_find_with_equal_func(strings, string, g_str_equal, NULL))
        g_ptr_array_add(strings, g_strdup(string));
}

static void add_run(Review *review, unsigned number)
{
    HistoryRun *run = history_read(review->timeline->workspace, number);

    if (!review->is_all)
        timeline_drop_reversed(review->timeline, run);
    for (guint i = 0; i < run->native->len; i++)
        add_once(review->native,
                 history_short_path(run->native->pdata[i], review->timeline->workspace->project));
    for (guint i = 0; i < run->change_gaps->len; i++)
        add_once(review->gaps, run->change_gaps->pdata[i]);
    g_ptr_array_add(review->runs, run);
}

static int compare_times(const void *a, const void *b)
{
    const HistoryChange *first = *(const HistoryChange *const *)a;
    const HistoryChange *second = *(const HistoryChange *const *)b;

    return (first->time > second->time) - (first->time < second->time);
}

/* Of HistoryChange. GLib's sort is stable, so each run's changes keep their order. */
static GPtrArray *merge_changes(const GPtrArray *runs)
{
    GPtrArray *changes = g_ptr_array_new();

    for (guint i = 0; i < runs->len; i++) {
        const HistoryRun *run = runs->pdata[i];

        for (guint j = 0; j < run->changes->len; j++)
            g_ptr_array_add(changes, &g_array_index(run->changes, HistoryChange, j));
    }
    g_ptr_array_sort(changes, compare_times);
    return changes;
}

static void replay(Review *review, Effect *effect)
{
    g_autoptr(GPtrArray) changes = merge_changes(review->runs);
    guint limit = review->gaps->len + LINKED_SHOWN;

    for (guint i = 0; i < changes->len; i++) {
        const HistoryChange *change = changes->pdata[i];

        if (effect_apply(effect, change))
            continue;

        g_autofree char *gap =
            g_strdup_printf("%s has other hard links, which changed with it",
                            history_short_path(change->path, review->timeline->workspace->project));
        add_once(review->gaps, review->gaps->len < limit ? gap : "more files may have such links");
    }
}

/* Replaces the runs and items with those of `numbers`. Native paths and gaps add up. */
static void cover(Review *review, const unsigned *numbers, guint count)
{
    g_autoptr(Effect) effect = effect_new();
    bool complete = true;

    g_ptr_array_set_size(review->runs, 0);
    g_array_set_size(review->items, 0);
    g_clear_pointer(&review->entries, g_ptr_array_unref);
    review->git_files = 0;
    g_clear_pointer(&review->range, range_free);
    review->range = range_of_runs(review->timeline, numbers, count);

    for (guint i = 0; i < count; i++)
        add_run(review, numbers[i]);
    replay(review, effect);
    review->entries = effect_entries(effect, &complete);
    for (guint i = 0; i < review->entries->len; i++)
        add_item(review, review->entries->pdata[i]);
    if (!complete)
        add_once(review->gaps,
                 "the changes are too many or too deep to follow; inspect the whole tree");
}

/* Adds those of the `count` earlier runs that made a change after the covered one's first. */
static void cover_overlapping(Review *review, const unsigned *earlier, guint count)
{
    const HistoryRun *last = review->runs->pdata[0];
    gint64 since =
        last->changes->len > 0 ? g_array_index(last->changes, HistoryChange, 0).time : G_MAXINT64;
    g_autofree unsigned *numbers = g_new(unsigned, count + 1);
    guint found = 0;

    for (guint i = 0; i < count; i++) {
        g_autoptr(HistoryRun) run = history_read(review->timeline->workspace, earlier[i]);

        timeline_drop_reversed(review->timeline, run);
        if (history_last_change(run) > since)
            numbers[found++] = earlier[i];
        else
            review->has_earlier |= run->changes->len > 0;
    }
    numbers[found] = last->number;
    if (found > 0)
        cover(review, numbers, found + 1);
}

/* A run that has only moved objects about, or of which no refs are on record, hides no earlier one.
 */
static bool cover_last(Review *review, const unsigned *numbers, guint count)
{
    const unsigned *git_only = NULL;

    for (guint i = count; i-- > 0;) {
        cover(review, &numbers[i], 1);
        ChangeCount changed = changeset_count(review->range->set);
        if (review->items->len > 0 || changed.refs > 0 || changed.git) {
            cover_overlapping(review, numbers, i);
            return true;
        }
        if (!git_only && review->git_files > 0)
            git_only = &numbers[i];
    }
    cover(review, git_only, git_only ? 1 : 0);
    return false;
}

Review *review_new(const Workspace *workspace, bool all, GError **error)
{
    g_autoptr(GArray) numbers = runs_list(workspace, error);
    Timeline *timeline = numbers ? timeline_new(workspace, error) : NULL;

    if (!timeline)
        return NULL;

    Review *review = g_new0(Review, 1);
    review->timeline = timeline;
    review->is_all = all;
    review->runs = g_ptr_array_new_with_free_func((GDestroyNotify)history_run_free);
    review->items = g_array_new(FALSE, FALSE, sizeof(ReviewItem));
    review->native = g_ptr_array_new_with_free_func(g_free);
    review->gaps = g_ptr_array_new_with_free_func(g_free);

    const unsigned *kept = (const unsigned *)(void *)numbers->data;
    if (all)
        cover(review, kept, numbers->len);
    if (all || !cover_last(review, kept, numbers->len))
        add_once(review->gaps, runs_pruned_notice(workspace));
    return review;
}

void review_free(Review *review)
{
    g_ptr_array_unref(review->runs);
    g_array_unref(review->items);
    g_ptr_array_unref(review->native);
    g_ptr_array_unref(review->gaps);
    g_ptr_array_unref(review->entries);
    range_free(review->range);
    timeline_free(review->timeline);
    g_free(review);
}
