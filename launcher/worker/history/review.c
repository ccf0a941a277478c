#include "launcher/worker/history/review.h"

#include <string.h>

#include "launcher/plan/grants.h"
#include "launcher/worker/history/load.h"
#include "launcher/worker/history/patch.h"
#include "launcher/worker/history/progress.h"
#include "launcher/worker/history/report.h"
#include "launcher/worker/history/select.h"
#include "launcher/worker/history/task_work.h"

/* Whether every covered run is known to have had all its guards. */
static bool had_guards(const Review *review)
{
    g_autoptr(GPtrArray) rules = g_ptr_array_new_with_free_func((GDestroyNotify)rule_free);

    for (guint i = 0; i < review->runs->len; i++) {
        unsigned number = ((const HistoryRun *)review->runs->pdata[i])->number;

        if (timeline_run(review->timeline, number)->source != SOURCE_LOG ||
            !grants_read(review->timeline->workspace, number, rules, NULL))
            return false;
    }
    for (guint i = 0; i < rules->len; i++)
        if (((const Rule *)rules->pdata[i])->verb == RULE_NO_GUARD)
            return false;
    return true;
}

static bool is_routine(const Review *review, const Effect *effect, const ReviewItem *item,
                       bool guarded)
{
    bool is_config = g_str_has_suffix(effect->path, "/config") ||
                     g_str_has_suffix(effect->path, "/config.worktree");

    /* Neither a file of the project's that is moved into a git directory, nor a hook moved aside.
     */
    if (effect->from && (!timeline_is_gits(review->timeline, effect->from) ||
                         notable_find(effect->from, effect->mode, true, NULL)))
        return false;
    /* Under its guard, all that reaches a config is harmless or has a detail. */
    return !item->notable ||
           (guarded && is_config && effect->kind == EFFECT_CHANGED && !item->detail);
}

static void add_item(Review *review, const Effect *effect, bool guarded)
{
    const char *project = review->timeline->workspace->project;
    const char *path = history_short_path(effect->path, project);
    size_t top = effect_rebuilt_top(effect), cut = strlen(effect->path) - strlen(path);
    bool in_git = timeline_is_gits(review->timeline, effect->path) &&
                  !g_str_has_suffix(effect->path, "/.git");
    ReviewItem item = {effect->kind, .mode = effect->mode, .edited = effect->edited,
                       .rebuilt = top > cut ? top - cut : 0,
                       .detail = g_hash_table_lookup(review->playback->details, effect->path)};

    item.notable = notable_find(effect->path, effect->mode, in_git, item.detail);
    if (effect_is_bytecode(effect)) {
        review->bytecode += effect->kind != EFFECT_DELETED && !S_ISDIR(effect->mode);
    } else if (in_git && is_routine(review, effect, &item, guarded)) {
        review->git_files++;
    } else if (!effect->slot->is_held) {
        item.path = g_strdup(path);
        item.from = effect->from ? g_strdup(history_short_path(effect->from, project)) : NULL;
        item.notable = effect->kind == EFFECT_DELETED ? NULL : item.notable;
        g_array_append_val(review->items, item);
    }
}

/* A run that came and went while a covered one was live belongs to the same piece of work. */
static void add_enclosed(const Timeline *timeline, Choice *choice)
{
    unsigned first = G_MAXUINT;
    guint end = timeline->steps->len;

    for (guint i = timeline->steps->len; i-- > 0;) {
        const Step *step = timeline->steps->pdata[i];

        if (g_hash_table_contains(choice->steps, step)) {
            first = MIN(first, step->log->run);
            end = i;
        }
    }
    for (guint i = 0; i < end; i++) {
        Step *step = timeline->steps->pdata[i];

        if (step->log->run > first && step_stands(step))
            g_hash_table_add(choice->steps, step);
    }
}

/* What is missing of a later run, or what it has pushed, counts although it has no step. */
static void add_runs(Review *review, const Choice *choice)
{
    const Timeline *timeline = review->timeline;

    for (guint i = 0; i < timeline->runs->len; i++) {
        const Run *run = timeline->runs->pdata[i];

        if (choice_has_run(choice, run))
            g_ptr_array_add(review->runs, run->journal);
        for (guint k = 0; k < run->steps->len; k++)
            review->has_earlier |= review->runs->len == 0 && step_stands(run->steps->pdata[k]);
        if (review->runs->len == 0 && g_hash_table_size(choice->steps) > 0)
            continue;
        report_find_pushes(run, 0, review->pushes);
        for (guint k = 0; k < run->journal->native->len; k++)
            report_add_once(review->native,
                            g_strdup(history_short_path(run->journal->native->pdata[k],
                                                        timeline->workspace->project)));
        for (guint k = 0; k < run->journal->change_gaps->len; k++)
            report_add_once(review->gaps, g_strdup(run->journal->change_gaps->pdata[k]));
    }
    review->has_earlier &= review->runs->len > 0;
}

static int compare_stats(const void *one, const void *other)
{
    const PatchStat *a = one, *b = other;

    return (a->added + a->removed < b->added + b->removed) -
           (a->added + a->removed > b->added + b->removed);
}

/* `patch` may be NULL. */
static GArray *sorted_stats(const Patch *patch)
{
    GArray *stats = patch ? patch_stats(patch, NULL) : NULL;

    if (stats)
        g_array_sort(stats, compare_stats);
    return stats;
}

static GArray *count_lines(const Review *review, const Choice *choice)
{
    const Timeline *timeline = review->timeline;
    const Disk disk = {timeline->dir, timeline->history, NULL, NULL};
    const PatchRequest request = {timeline, &disk, .only_counts = true};
    g_autoptr(Playback) playback = load_playback(timeline, choice, LOAD_WITH_OTHERS, G_MAXUINT64);
    g_autoptr(Patch) patch = patch_new(playback->tree, &request, NULL);

    return sorted_stats(patch);
}

static void clear_item(void *data)
{
    g_free(((ReviewItem *)data)->path);
    g_free(((ReviewItem *)data)->from);
}

/* A ref such as refs/replace/ID changes what git does later. It is told of as its loose file. */
static void add_ref(Review *review, const RefChain *chain)
{
    g_autofree char *path = g_build_filename(chain->repository, chain->name, NULL);
    const Notable *notable = notable_find(path, S_IFREG, true, NULL);
    const char *old, *new;

    if (!effect_of_ref(chain, &old, &new))
        return;
    if (!*new || strchr(chain->name, ' ') || !g_str_has_prefix(chain->name, "refs/replace/")) {
        review->git_files++;
        return;
    }

    ReviewItem item = {*old ? EFFECT_CHANGED : EFFECT_CREATED,
                       g_strdup(history_short_path(path, review->timeline->workspace->project)),
                       .mode = S_IFREG, .notable = notable};
    g_array_append_val(review->items, item);
}

static void add_changes(Review *review)
{
    const Playback *playback = review->playback;
    g_autoptr(GArray) effects = effect_list(playback);
    bool guarded = had_guards(review);

    for (guint i = 0; i < effects->len; i++)
        add_item(review, &g_array_index(effects, Effect, i), guarded);
    for (guint i = 0; i < playback->refs->len; i++)
        add_ref(review, playback->refs->pdata[i]);
    for (guint i = 0; i < playback->gaps->len; i++)
        report_add_once(review->gaps, g_strdup(playback->gaps->pdata[i]));
    for (guint i = 0; i < playback->linked->len; i++)
        g_ptr_array_add(review->gaps,
                        g_strdup_printf("%s has other hard links, which changed with it",
                                        history_short_path(playback->linked->pdata[i],
                                                           review->timeline->workspace->project)));
}

static GArray *items_new(void)
{
    GArray *items = g_array_new(FALSE, FALSE, sizeof(ReviewItem));

    g_array_set_clear_func(items, clear_item);
    return items;
}

static ReviewItem item_of_change(const Review *review, const TaskChange *change)
{
    g_autofree char *whole =
        g_build_filename(review->timeline->workspace->project, change->path, NULL);
    ReviewItem item = {
        .kind = EFFECT_DELETED, .path = g_strdup(change->path), .mode = change->before};

    if (change->after) {
        item.kind = change->before ? EFFECT_CHANGED : EFFECT_CREATED;
        item.mode = change->after;
        item.notable = notable_find(whole, item.mode, false, NULL);
    }
    return item;
}

static int compare_items(const void *one, const void *other)
{
    return effect_compare_paths(((const ReviewItem *)one)->path, ((const ReviewItem *)other)->path);
}

/* Git tells of the files that it sees. The log tells of the others, such as those in grants. */
static void merge_task_changes(Review *review, const TaskWork *task, const GArray *changes)
{
    g_autoptr(GHashTable) told = task_work_brought(task);
    g_autoptr(GArray) logged = review->items;

    review->items = items_new();
    for (guint i = 0; i < changes->len; i++) {
        ReviewItem item = item_of_change(review, &g_array_index(changes, TaskChange, i));

        g_hash_table_add(told, g_strdup(item.path));
        g_array_append_val(review->items, item);
    }
    for (guint i = 0; i < logged->len; i++) {
        ReviewItem *item = &g_array_index(logged, ReviewItem, i);

        if (!g_hash_table_contains(told, item->path)) {
            g_array_append_vals(review->items, item, 1);
            item->path = item->from = NULL;
        }
    }
    g_array_sort(review->items, compare_items);
}

/* False if the workspace is no task, or git cannot tell. */
static bool add_task_work(Review *review)
{
    g_autoptr(GError) error = NULL;
    g_autoptr(TaskWork) task = NULL;

    task_work_find(review->timeline, NULL, &task, &error);

    g_autoptr(GArray) changes = task ? task_work_changes(task, &error) : NULL;
    if (error)
        report_add_once(review->gaps,
                        g_strconcat("the task's base is unknown: ", error->message, NULL));
    if (!changes)
        return false;
    report_add_once(review->gaps, task_work_doubt(task));
    merge_task_changes(review, task, changes);
    review->commits = progress_commits_since(review->timeline, task->base);
    review->uncommitted = task->uncommitted;
    review->stats = sorted_stats(task->patch);
    return true;
}

Review *review_new(const Workspace *workspace, bool all, GError **error)
{
    Timeline *timeline = load_timeline(workspace, 0, error);

    if (!timeline)
        return NULL;

    g_autoptr(Choice) choice = all ? select_since(timeline, NULL, NULL)
                                   : select_last(timeline, WEIGHT_WORK, NULL, NULL) ?: choice_new(TIME_START);
    add_enclosed(timeline, choice);

    Review *review = g_new0(Review, 1);
    review->timeline = timeline;
    review->playback = load_playback(timeline, choice, LOAD_ALONE, G_MAXUINT64);
    review->runs = g_ptr_array_new();
    review->pushes = g_ptr_array_new();
    review->items = items_new();
    review->native = g_ptr_array_new_with_free_func(g_free);
    review->gaps = g_ptr_array_new_with_free_func(g_free);

    add_runs(review, choice);
    add_changes(review);
    if (all || review->runs->len == 0)
        report_add_once(review->gaps, g_strdup(runs_pruned_notice(workspace)));

    const HistoryRun *first = review->runs->len > 0 && !all ? review->runs->pdata[0] : NULL;
    review->home = progress_in_home(workspace, first ? first->started - 1 : 0);
    if (all && add_task_work(review))
        return review;
    review->commits = progress_commits(timeline, review->playback);
    if (review->items->len > 0 && access(workspace->project, F_OK) == 0)
        review->stats = count_lines(review, choice);
    return review;
}

void review_free(Review *review)
{
    g_ptr_array_unref(review->runs);
    g_ptr_array_unref(review->pushes);
    g_array_unref(review->items);
    g_ptr_array_unref(review->native);
    g_ptr_array_unref(review->gaps);
    g_ptr_array_unref(review->commits);
    g_ptr_array_unref(review->home);
    g_clear_pointer(&review->stats, g_array_unref);
    playback_free(review->playback);
    timeline_free(review->timeline);
    g_free(review);
}
