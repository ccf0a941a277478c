/* The first worker of `undo`, `redo` and `diff`: turns the command line into steps. */
#include <string.h>

#include "launcher/sandbox/process.h"
#include "launcher/worker/history/jobs.h"
#include "launcher/worker/history/load.h"
#include "launcher/worker/history/report.h"
#include "launcher/worker/history/select.h"
#include "policy/base/text.h"

static GPtrArray *choices_new(void)
{
    return g_ptr_array_new_with_free_func((GDestroyNotify)choice_free);
}

static int return_choices(const Work *work, const Timeline *timeline, const GPtrArray *choices)
{
    g_autoptr(GString) words = g_string_new(NULL);

    for (guint i = 0; i < timeline->runs->len; i++) {
        const Run *run = timeline->runs->pdata[i];

        if (report_has_run(choices, run))
            g_string_append_printf(words, "%s%u", words->len > 0 ? " " : "", run->log->number);
    }
    g_string_append_c(words, '\0');
    for (guint i = 0; i < choices->len; i++) {
        const Choice *choice = choices->pdata[i];
        g_autofree char *text = choice_format(timeline, choice, choice->names);

        g_string_append_len(words, text, (gssize)strlen(text) + 1);
    }
    work_return(work, words->str, words->len);
    return 0;
}

/* By --to or --step. Without either, *choice stays NULL. */
static bool choose_by_option(const Work *work, const Timeline *timeline, Choice **choice,
                             GError **error)
{
    const HistoryJob *job = work->data;
    const char *to = options_value(work->options, "to"),
               *step = options_value(work->options, "step");
    g_autoptr(GError) cause = NULL;

    if (to && step)
        return text_fail(error, "%s: give either --to or --step", work->options->spec->name);
    if (to || step)
        *choice = to ? select_since(timeline, to, &cause) : select_alone(timeline, step, &cause);
    if (cause)
        return text_fail(error, "%s; `wsfs history%s` lists them", cause->message, job->option);
    return true;
}

static bool changes_name(const Timeline *timeline, const Choice *choice, const char *name)
{
    g_autoptr(GHashTable) steps = select_steps_of(timeline, name);

    for (guint i = 0; i < timeline->steps->len; i++) {
        const Step *step = timeline->steps->pdata[i];

        if (g_hash_table_contains(steps, step) &&
            (g_hash_table_contains(choice->steps, step) ||
             g_hash_table_contains(choice->reversals, step->run)))
            return true;
    }
    return false;
}

/* --force goes on with an undo that has just had to keep files. */
static const Run *find_unfinished(const Timeline *timeline, char *const *names)
{
    for (guint i = timeline->runs->len; i-- > 0;) {
        const Run *run = timeline->runs->pdata[i];

        if (!run_is_reversal(run) && run->steps->len == 0)
            continue;
        if (!run_is_reversal(run) || run->is_redo || run->journal->status != 1)
            return NULL;

        guint wanted = names ? g_strv_length((char **)names) : 0, found = 0;
        for (guint k = 0; k < run->choices->len; k++) {
            char **own = ((const Choice *)run->choices->pdata[k])->names;

            if (!own != !names || (own && (!*own || !g_strv_contains((const char **)names, *own))))
                return NULL;
            found += own != NULL;
        }
        return found == wanted ? run : NULL;
    }
    return NULL;
}

static int compare_latest_first(const void *one, const void *other)
{
    g_autoptr(GList) a = g_hash_table_get_keys((*(Choice *const *)one)->steps);
    g_autoptr(GList) b = g_hash_table_get_keys((*(Choice *const *)other)->steps);

    return time_compare(((Step *)b->data)->log->began, ((Step *)a->data)->log->began);
}

static bool choose_latest(const Work *work, const Timeline *timeline, GPtrArray *choices,
                          GError **error)
{
    const HistoryJob *job = work->data;

    for (guint i = 0; job->names[i]; i++) {
        Choice *choice = select_latest(timeline, job->names[i]);

        if (!choice)
            return report_unknown_name(work, timeline, i, "no change to it is left to take back",
                                       error);
        g_ptr_array_add(choices, choice);
    }
    g_ptr_array_sort(choices, compare_latest_first);
    return true;
}

static bool choose_for_undo(const Work *work, const Timeline *timeline, GPtrArray *choices,
                            GError **error)
{
    const HistoryJob *job = work->data;
    const Run *unfinished =
        options_flag(work->options, "force") ? find_unfinished(timeline, job->names) : NULL;
    Choice *choice = NULL;

    if (!choose_by_option(work, timeline, &choice, error))
        return false;
    if (choice) {
        g_ptr_array_add(choices, choice);
        choice->names = g_strdupv(job->names);
        for (guint i = 0; job->names && job->names[i]; i++)
            if (!changes_name(timeline, choice, job->names[i]))
                return report_unknown_name(work, timeline, i, "those steps did not change it",
                                           error);
    } else if (unfinished) {
        for (guint i = 0; i < unfinished->choices->len; i++) {
            const Choice *own = unfinished->choices->pdata[i];
            g_autofree char *text = choice_format(timeline, own, own->names);

            g_ptr_array_add(choices, choice_parse(timeline, text));
        }
    } else if (job->names) {
        return choose_latest(work, timeline, choices, error);
    } else if ((choice = select_last(timeline, WEIGHT_REBUILT, NULL, error))) {
        g_ptr_array_add(choices, choice);
    }
    return choices->len > 0;
}

static bool check_saved(const Work *work, const Timeline *timeline, const GPtrArray *choices,
                        GError **error)
{
    for (guint i = timeline->runs->len; i-- > 0;) {
        const Run *run = timeline->runs->pdata[i];

        if (run->source == SOURCE_JOURNAL && report_has_run(choices, run))
            return text_fail(error,
                             "run %u has nothing saved, since an older wsfs ran it; `wsfs review%s "
                             "--all` shows its changes",
                             run->log->number, ((const HistoryJob *)work->data)->option);
    }
    return true;
}

/* A step that was taken back together with others can only come back with them. */
static bool check_standing(const Work *work, const Choice *choice, GError **error)
{
    const char *id = options_value(work->options, "step");
    g_autoptr(GList) steps = g_hash_table_get_keys(choice->steps);

    if (!id || !steps || g_hash_table_size(choice->reversals) > 0)
        return true;
    for (const GList *each = steps; each; each = each->next)
        if (step_stands(each->data))
            return true;
    return text_fail(error, "--step %s: run %u has taken it back already", id,
                     ((const Step *)steps->data)->undone_by->log->number);
}

int undo_choose_work(const Work *work, GError **error)
{
    process_require_confined();

    g_autoptr(Timeline) timeline = load_timeline(work->workspace, 0, error);
    g_autoptr(GPtrArray) choices = choices_new();

    if (!timeline || !choose_for_undo(work, timeline, choices, error))
        return -1;
    for (guint i = 0; i < choices->len; i++)
        select_add_attempts(timeline, choices->pdata[i]);
    if (!check_saved(work, timeline, choices, error) ||
        !check_standing(work, choices->pdata[0], error))
        return -1;
    return return_choices(work, timeline, choices);
}

int redo_choose_work(const Work *work, GError **error)
{
    process_require_confined();

    g_autoptr(Timeline) timeline = load_timeline(work->workspace, 0, error);
    g_autoptr(GPtrArray) choices = choices_new();
    Choice *choice = timeline ? select_redo(timeline, error) : NULL;

    if (!choice)
        return -1;
    g_ptr_array_add(choices, choice);
    return return_choices(work, timeline, choices);
}

int diff_choose_work(const Work *work, GError **error)
{
    process_require_confined();

    const HistoryJob *job = work->data;
    g_autoptr(Timeline) timeline = load_timeline(work->workspace, 0, error);
    g_autoptr(GPtrArray) choices = choices_new();
    Choice *choice = NULL;

    if (!timeline || !report_check_names(work, timeline, error) ||
        !choose_by_option(work, timeline, &choice, error))
        return -1;

    if (!choice && options_flag(work->options, "all"))
        choice = select_since(timeline, NULL, NULL);
    /* No record names a file that a directory has carried. */
    if (!choice && job->names)
        choice = select_last(timeline, WEIGHT_WORK, job->names, NULL);
    if (!choice)
        choice = select_last(timeline, WEIGHT_WORK, NULL, NULL);
    if (choice)
        g_ptr_array_add(choices, choice);
    if (!options_flag(work->options, "all") && !check_saved(work, timeline, choices, error))
        return -1;
    return return_choices(work, timeline, choices);
}
