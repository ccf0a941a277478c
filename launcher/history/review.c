#include "launcher/history/review.h"

#include <string.h>

#include "policy/base/text.h"
#include "policy/git/layout.h"

#define LINKED_SHOWN 5U

typedef struct {
    const Workspace *workspace;
    const char *common_dir; /* of the project's repository, or NULL */
} Scope;

static bool is_in_git(const Scope *scope, const char *path)
{
    const char *project = scope->workspace->project;
    const char *in_project = path_below(path, project);
    const char *in_common = scope->common_dir ? path_below(path, scope->common_dir) : NULL;

    /* A bare repository may hold its worktrees. */
    if (in_common && *in_common && (!in_project || path_below(scope->common_dir, project)))
        return true;
    return strstr(in_project ? path + strlen(project) : path, "/.git/") != NULL;
}

static void shorten(char *path, const char *project)
{
    const char *shorter = path ? history_short_path(path, project) : NULL;

    if (shorter)
        memmove(path, shorter, strlen(shorter) + 1);
}

/* Neither a file of the project's that is moved into a git directory, nor a hook moved aside. */
static bool is_routine_source(const Scope *scope, const EffectEntry *entry)
{
    return is_in_git(scope, entry->from) && !notable_find(entry->from, entry->mode, true, NULL);
}

static void add_item(Review *review, const Scope *scope, EffectEntry *entry)
{
    bool in_git = is_in_git(scope, entry->path);
    const Notable *notable = notable_find(entry->path, entry->mode, in_git, entry->detail);
    ReviewItem item = {.entry = entry, .notable = entry->kind == EFFECT_DELETED ? NULL : notable};

    if (in_git && !notable && (!entry->from || is_routine_source(scope, entry))) {
        review->git_files++;
        return;
    }
    shorten(entry->path, scope->workspace->project);
    shorten(entry->from, scope->workspace->project);
    g_array_append_val(review->items, item);
}

static void add_once(GPtrArray *strings, const char *string)
{
    if (string && !g_ptr_array_find_with_equal_func(strings, string, g_str_equal, NULL))
        g_ptr_array_add(strings, g_strdup(string));
}

static void add_run(Review *review, const Scope *scope, unsigned number)
{
    HistoryRun *run = history_read(scope->workspace, number);

    for (guint i = 0; i < run->native->len; i++)
        add_once(review->native,
                 history_short_path(run->native->pdata[i], scope->workspace->project));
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

static void replay(Review *review, const Scope *scope, Effect *effect)
{
    g_autoptr(GPtrArray) changes = merge_changes(review->runs);
    guint limit = review->gaps->len + LINKED_SHOWN;

    for (guint i = 0; i < changes->len; i++) {
        const HistoryChange *change = changes->pdata[i];

        if (effect_apply(effect, change))
            continue;

        g_autofree char *gap =
            g_strdup_printf("%s has other hard links, which changed with it",
                            history_short_path(change->path, scope->workspace->project));
        add_once(review->gaps, review->gaps->len < limit ? gap : "more files may have such links");
    }
}

/* Replaces the runs and items with those of `numbers`. Native paths and gaps add up. */
static void cover(Review *review, const Scope *scope, const unsigned *numbers, guint count)
{
    g_autoptr(Effect) effect = effect_new();
    bool complete = true;

    g_ptr_array_set_size(review->runs, 0);
    g_array_set_size(review->items, 0);
    g_clear_pointer(&review->entries, g_ptr_array_unref);
    review->git_files = 0;

    for (guint i = 0; i < count; i++)
        add_run(review, scope, numbers[i]);
    replay(review, scope, effect);
    review->entries = effect_entries(effect, &complete);
    for (guint i = 0; i < review->entries->len; i++)
        add_item(review, scope, review->entries->pdata[i]);
    if (!complete)
        add_once(review->gaps,
                 "the changes are too many or too deep to follow; inspect the whole tree");
}

/* Adds those of the `count` earlier runs that made a change after the covered one's first. */
static void cover_overlapping(Review *review, const Scope *scope, const unsigned *earlier,
                              guint count)
{
    const HistoryRun *last = review->runs->pdata[0];
    gint64 since = g_array_index(last->changes, HistoryChange, 0).time;
    g_autofree unsigned *numbers = g_new(unsigned, count + 1);
    guint found = 0;

    for (guint i = 0; i < count; i++) {
        g_autoptr(HistoryRun) run = history_read(scope->workspace, earlier[i]);

        if (history_last_change(run) > since)
            numbers[found++] = earlier[i];
        else
            review->has_earlier |= run->changes->len > 0;
    }
    numbers[found] = last->number;
    if (found > 0)
        cover(review, scope, numbers, found + 1);
}

/* A later `git commit` or `git fetch` alone does not hide the run that did the work. */
static bool cover_last(Review *review, const Scope *scope, const unsigned *numbers, guint count)
{
    const unsigned *git_only = NULL;

    for (guint i = count; i-- > 0;) {
        cover(review, scope, &numbers[i], 1);
        if (review->items->len > 0) {
            cover_overlapping(review, scope, numbers, i);
            return true;
        }
        if (!git_only && review->git_files > 0)
            git_only = &numbers[i];
    }
    cover(review, scope, git_only, git_only ? 1 : 0);
    return false;
}

Review *review_new(const Workspace *workspace, bool all, GError **error)
{
    g_autoptr(GArray) numbers = history_numbers(workspace, error);
    g_autoptr(GitLayout) layout = NULL;
    Scope scope = {.workspace = workspace};

    if (!numbers)
        return NULL;
    /* The history outlives the project and its repository. */
    if (git_layout_find(workspace->project, &layout, NULL) && layout &&
        strcmp(layout->top, workspace->project) == 0)
        scope.common_dir = layout->common_dir;

    Review *review = g_new0(Review, 1);
    review->runs = g_ptr_array_new_with_free_func((GDestroyNotify)history_run_free);
    review->items = g_array_new(FALSE, FALSE, sizeof(ReviewItem));
    review->native = g_ptr_array_new_with_free_func(g_free);
    review->gaps = g_ptr_array_new_with_free_func(g_free);

    const unsigned *kept = (const unsigned *)(void *)numbers->data;
    if (all)
        cover(review, &scope, kept, numbers->len);
    if (all || !cover_last(review, &scope, kept, numbers->len))
        add_once(review->gaps, history_pruned_notice(workspace));
    return review;
}

void review_free(Review *review)
{
    g_ptr_array_unref(review->runs);
    g_array_unref(review->items);
    g_ptr_array_unref(review->native);
    g_ptr_array_unref(review->gaps);
    g_ptr_array_unref(review->entries);
    g_free(review);
}
