#include "launcher/cli/review_work.h"

#include <stdio.h>

#include "fs/record/git_state.h"
#include "launcher/cli/reversal.h"
#include "launcher/common/output.h"
#include "launcher/history/patch.h"
#include "launcher/history/work.h"

/* Larger files are not counted, so that a review stays quick. */
#define FILE_LIMIT ((off_t)4 * 1024 * 1024)
#define LINES_SHOWN 10U
#define SHORT_ID 7

static int compare_stats(const void *one, const void *other)
{
    const PatchStat *a = one, *b = other;

    return (a->added + a->removed < b->added + b->removed) -
           (a->added + a->removed > b->added + b->removed);
}

ReviewWork review_work_find(const Review *review)
{
    const Range *range = review->range;
    const HistoryRun *first =
        review->runs->len > 0 && !review->is_all ? review->runs->pdata[0] : NULL;
    ReviewWork work = {
        review, work_commits(range->set), NULL,
        work_in_home(range->set->timeline->workspace, first ? first->started - 1 : 0)};
    g_auto(Subject) subject = {
        .workspace = g_memdup2(review->timeline->workspace, sizeof(Workspace)), .lock = -1};
    g_autoptr(OwnRun) view =
        changeset_count(range->set).files > 0 ? reversal_view(&subject, range, NULL) : NULL;
    g_autoptr(Patch) patch =
        view ? patch_new(range->set, view->direct, NULL, FILE_LIMIT, NULL) : NULL;

    if (patch && (work.stats = patch_stats(patch, NULL)))
        g_array_sort(work.stats, compare_stats);
    return work;
}

void review_work_clear(ReviewWork *work)
{
    g_clear_pointer(&work->commits, g_ptr_array_unref);
    g_clear_pointer(&work->stats, g_array_unref);
    g_clear_pointer(&work->home, g_ptr_array_unref);
}

static const char *change_name(const RefChange *ref)
{
    return !*ref->was ? "created" : !*ref->now ? "deleted" : "moved";
}

/* An id, or the name that a symbolic ref has. */
static char *value_text(const RefChange *ref, const char *value, size_t digits)
{
    if (!*value)
        return NULL;
    if (g_str_has_prefix(ref->name, STASH_ENTRY))
        return g_strndup(ref->name + strlen(STASH_ENTRY), digits);
    return g_str_has_prefix(value, "ref: ") ? g_strdup(value + strlen("ref: "))
                                            : g_strndup(value, digits);
}

static const char *ref_name(const RefChange *ref)
{
    return g_str_has_prefix(ref->name, STASH_ENTRY) ? STASH_REF : ref->name;
}

static bool replaces_objects(const RefChange *ref)
{
    return *ref->now && g_str_has_prefix(ref->name, "refs/replace/");
}

static void print_more(guint count, guint shown)
{
    if (count > shown)
        printf("  and %u more; --full lists them\n", count - shown);
}

static void print_refs(const Changeset *set, guint limit)
{
    guint count = 0, shown = 0;

    for (guint i = 0; i < set->refs->len; i++) {
        const RefChange *ref = set->refs->pdata[i];

        if (!ref_is_changed(ref))
            continue;
        if (count++ == 0)
            puts("\nRefs:");
        if (shown >= limit && !replaces_objects(ref))
            continue;

        g_autofree char *was = value_text(ref, ref->was, SHORT_ID),
                        *now = value_text(ref, ref->now, SHORT_ID);
        output_line("  %-7s  %s (%s%s%s)%s", change_name(ref), ref_name(ref), was ? was : "",
                    was && now ? " -> " : "", now ? now : "",
                    replaces_objects(ref) ? ": git now shows this in place of that object" : "");
        shown++;
    }
    print_more(count, shown);
}

static void print_stats(const GArray *stats, guint limit)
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
               " removed; `wsfs diff` shows them\n",
               added, removed);
    for (guint i = 0; i < MIN(count, limit); i++) {
        const PatchStat *file = &g_array_index(stats, PatchStat, i);
        g_autofree char *lines =
            g_strdup_printf("+%" G_GINT64_FORMAT " -%" G_GINT64_FORMAT, file->added, file->removed);

        output_line("  %-11s %s", lines, file->path);
    }
    print_more(count, limit);
}

void review_work_print(const ReviewWork *work, bool full)
{
    guint limit = full ? G_MAXUINT : LINES_SHOWN;

    if (work->commits->len > 0)
        puts(work->commits->len < WORK_COMMIT_LIMIT ? "\nCommits:" : "\nThe latest commits:");
    for (guint i = 0; i < MIN(work->commits->len, limit); i++) {
        const char *commit = work->commits->pdata[i];

        output_line("  %.*s%s", SHORT_ID, commit, strchrnul(commit, ' '));
    }
    print_more(work->commits->len, limit);
    print_refs(work->review->range->set, limit);
    if (work->stats)
        print_stats(work->stats, limit);
}

void review_work_print_home(const ReviewWork *work, bool full)
{
    guint limit = full ? G_MAXUINT : LINES_SHOWN;

    if (work->home->len == 0)
        return;
    putchar('\n');
    output_line("Written to the private home, %s, not to yours:",
                work->review->timeline->workspace->home);
    for (guint i = 0; i < MIN(work->home->len, limit); i++)
        output_line("  %s", (const char *)work->home->pdata[i]);
    print_more(work->home->len, limit);
}

void review_work_add_json(const ReviewWork *work, json_object *report)
{
    const Changeset *set = work->review->range->set;
    json_object *commits = output_add(report, "commits", json_object_new_array());
    json_object *refs = output_add(report, "refs", json_object_new_array());

    for (guint i = 0; i < work->commits->len; i++) {
        g_auto(GStrv) parts = g_strsplit(work->commits->pdata[i], " ", 2);
        json_object *row = output_append_object(commits);

        output_add_text(row, "id", parts[0]);
        output_add_text(row, "subject", parts[1] ? parts[1] : "");
    }
    for (guint i = 0; i < set->refs->len; i++) {
        const RefChange *ref = set->refs->pdata[i];

        if (!ref_is_changed(ref))
            continue;

        g_autofree char *was = value_text(ref, ref->was, strlen(ref->was) + strlen(ref->name)),
                        *now = value_text(ref, ref->now, strlen(ref->now) + strlen(ref->name));
        json_object *row = output_append_object(refs);
        output_add_text(row, "change", change_name(ref));
        output_add_text(row, "ref", ref_name(ref));
        output_add_text(row, "from", was);
        output_add_text(row, "to", now);
    }
    output_add(report, "lines", work->stats ? output_stats(work->stats) : json_object_new_array());
    output_add(report, "private_home", output_strings(work->home));
}
