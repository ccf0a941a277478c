#include "launcher/cli/reversal.h"

#include <stdio.h>
#include <sys/file.h>

#include "fs/save_steps.h"
#include "launcher/common/output.h"
#include "launcher/history/held_list.h"
#include "launcher/history/restore_refs.h"
#include "launcher/history/selection.h"
#include "launcher/session/worker_process.h"
#include "launcher/store/store.h"
#include "policy/base/path.h"
#include "policy/base/text.h"

/* Of what went well. All else is always printed. */
#define LINES_SHOWN 20U

static const char *const outcome_names[OUTCOME_KINDS] = {"restored", "removed", "kept", "failed"};

static bool lock(Subject *subject, GError **error)
{
    g_auto(Fd) dir = timeline_open_dir(subject->workspace, error);

    if (dir < 0)
        return false;
    subject->lock = steps_open_moments(dir);
    return (subject->lock >= 0 && TEMP_FAILURE_RETRY(flock(subject->lock, LOCK_EX)) == 0) ||
           text_fail_errno(error, "lock the history of %s", subject->workspace->name);
}

bool subject_open(Subject *subject, const Options *options, bool to_change, GError **error)
{
    *subject = (Subject){.lock = -1};
    subject->workspace =
        store_resolve(options->request.workspace, options->request.directory, STORE_HISTORY, error);
    if (!subject->workspace || (to_change && !lock(subject, error)))
        return false;
    subject->paths = *options->arguments ? g_strdupv(options->arguments) : NULL;
    for (char **path = subject->paths; path && *path; path++) {
        g_autofree char *given = *path;

        *path = workspace_real_path(subject->workspace, given);
        if (!*given)
            return text_fail(error, "%s: a path is empty", options->spec->name);
    }
    subject->timeline = timeline_new(subject->workspace, error);
    return subject->timeline != NULL;
}

void subject_clear(Subject *subject)
{
    g_clear_pointer(&subject->range, range_free);
    g_clear_pointer(&subject->timeline, timeline_free);
    g_strfreev(subject->paths);
    recorder_free(subject->recorder);
    g_clear_pointer(&subject->plan, plan_free);
    fd_clear(&subject->lock);
    g_free(subject->workspace);
}

OwnRun *reversal_view(Subject *subject, const Range *range, GError **error)
{
    g_autoptr(GPtrArray) rules = range_rules(range);

    subject->plan = worker_plan(subject->workspace, rules, error);
    return subject->plan ? own_run_new(subject->plan, true, error) : NULL;
}

char *reversal_count_text(const ChangeCount *count)
{
    GString *text = g_string_new(NULL);

    if (count->files > 0)
        g_string_printf(text, "%u file%s", count->files, count->files == 1 ? "" : "s");
    if (count->refs > 0)
        g_string_append_printf(text, "%s%u ref%s", text->len > 0 ? " and " : "", count->refs,
                               count->refs == 1 ? "" : "s");
    if (text->len == 0 && count->any)
        g_string_assign(text, count->git ? "git's state" : "directories");
    return g_string_free(text, text->len == 0);
}

typedef struct {
    const Subject *subject;
    GArray *outcomes;
    GPtrArray *runs; /* of HistoryRun */
    unsigned totals[OUTCOME_KINDS];
    bool is_redo, dry_run;
    const StepId *step; /* the first that a whole undo has taken back, or NULL */
} Report;

static const char *short_name(const Report *report, const char *name)
{
    return history_short_path(name, report->subject->workspace->project);
}

static void print_json(const Report *report)
{
    const Changeset *set = report->subject->range->set;
    json_object *object = output_report();

    output_add_text(object, "workspace", report->subject->workspace->name);
    output_add(object, "dry_run", json_object_new_boolean(report->dry_run));

    json_object *runs = output_add(object, "runs", json_object_new_array());
    for (guint i = 0; i < report->runs->len; i++)
        json_object_array_add(runs, output_run_json(report->runs->pdata[i]));

    json_object *changes = output_add(object, "changes", json_object_new_array());
    for (guint i = 0; i < report->outcomes->len; i++) {
        const Outcome *outcome = &g_array_index(report->outcomes, Outcome, i);
        json_object *row = output_append_object(changes);

        output_add_text(row, "outcome", outcome_names[outcome->kind]);
        output_add_text(row, outcome->is_ref ? "ref" : "path", short_name(report, outcome->name));
        if (outcome->why)
            output_add_text(row, "reason", outcome->why);
    }

    json_object *excluded = output_add(object, "not_saved", json_object_new_array());
    for (guint i = 0; i < set->excluded->len; i++)
        json_object_array_add(excluded, output_text(short_name(report, set->excluded->pdata[i])));
    output_add(object, "incomplete", output_strings(set->gaps));
    output_print(object);
}

static void print_outcomes(const Report *report, bool are_failures)
{
    guint shown = 0, more = 0;

    for (guint i = 0; i < report->outcomes->len; i++) {
        const Outcome *outcome = &g_array_index(report->outcomes, Outcome, i);

        if ((outcome->kind >= OUTCOME_KEPT) != are_failures)
            continue;
        if (!are_failures && !report->dry_run && !outcome->is_ref && ++shown > LINES_SHOWN)
            more++;
        else
            output_line("  %-8s  %s%s%s", outcome_names[outcome->kind],
                        short_name(report, outcome->name), outcome->why ? ": " : "",
                        outcome->why ? outcome->why : "");
    }
    if (more > 0)
        output_line("  and %u more", more);
}

static void print_text(const Report *report)
{
    const Changeset *set = report->subject->range->set;
    const unsigned *totals = report->totals;

    puts(report->dry_run ? "Would take back:" : "Taking back:");
    for (guint i = 0; i < report->runs->len; i++)
        output_run(report->runs->pdata[i]);
    print_outcomes(report, false);
    print_outcomes(report, true);
    for (guint i = 0; i < set->excluded->len; i++)
        if (selection_covers(report->subject->paths, set->excluded->pdata[i]))
            output_line("Not saved, and left as it is: %s",
                        short_name(report, set->excluded->pdata[i]));
    for (guint i = 0; i < set->gaps->len; i++)
        output_line("INCOMPLETE: %s", (const char *)set->gaps->pdata[i]);

    if (report->outcomes->len == 0)
        puts("Nothing had to change.");
    else if (!report->dry_run && totals[OUTCOME_RESTORED] + totals[OUTCOME_REMOVED] > 0)
        printf("%u restored, %u removed. `wsfs %s` reverses this.\n", totals[OUTCOME_RESTORED],
               totals[OUTCOME_REMOVED], report->is_redo ? "undo" : "redo");
    if (totals[OUTCOME_KEPT] > 0 && report->is_redo && report->runs->len > 0)
        printf("`wsfs undo --force --to %u` puts back what was kept, too.\n",
               ((const HistoryRun *)report->runs->pdata[0])->number);
    else if (totals[OUTCOME_KEPT] > 0)
        puts("With --force, what was kept is put back too.");
    if (totals[OUTCOME_FAILED] > 0 && report->step)
        printf(
            "`wsfs undo --to %u.%u` tries again; a plain `wsfs undo` goes one run further back.\n",
            report->step->run, report->step->number);
}

static bool lifts_ref_guard(const Plan *plan)
{
    for (guint i = 0; i < plan->rules->len; i++) {
        const Rule *rule = plan->rules->pdata[i];

        if (rule->verb == RULE_NO_GUARD && rule_guard_named(rule->value) == GUARD_GIT_REFS)
            return true;
    }
    return false;
}

/* All that live runs did before the cut will count as taken back, also since their logs were read.
 */
static bool catch_up(Subject *subject, GError **error)
{
    g_autoptr(Timeline) later = timeline_new(subject->workspace, error);

    if (!later)
        return false;
    if (timeline_is_behind(subject->timeline, later)) {
        Range *range = range_renew(subject->range, later);

        range_free(subject->range);
        timeline_free(subject->timeline);
        subject->range = range;
        subject->timeline = g_steal_pointer(&later);
    }
    return true;
}

static bool begin(Subject *subject, OwnRun *run, const char *kind, GError **error)
{
    bool is_redo = g_str_equal(kind, REVERSAL_REDO);

    const char *const command[] = {"wsfs", is_redo ? "redo" : "undo", NULL};
    Recorder *recorder = subject->recorder =
        recorder_begin(run->plan, (char *const *)command, error);
    if (!recorder ||
        !own_run_record(run, recorder_number(recorder), recorder_journal_fd(recorder), error))
        return false;

    StepMoment moment = {kind, NULL, recorder_number(subject->recorder), subject->range->moment};
    return timeline_cut(subject->workspace, &moment, error) &&
           (is_redo || catch_up(subject, error));
}

static const StepId *first_step(const Subject *subject)
{
    for (guint i = 0; i < subject->timeline->steps->len; i++) {
        const Step *step = subject->timeline->steps->pdata[i];

        if (step->id.moment >= subject->range->moment)
            return &step->id;
    }
    return NULL;
}

int reversal_run(Subject *subject, const char *kind, bool dry_run, bool force, bool json,
                 GError **error)
{
    g_autoptr(OwnRun) run = reversal_view(subject, subject->range, error);
    g_autoptr(GArray) outcomes = outcomes_new();
    g_autoptr(GPtrArray) runs = g_ptr_array_new_with_free_func((GDestroyNotify)history_run_free);
    Report report = {subject, outcomes, runs, {0}, g_str_equal(kind, REVERSAL_REDO), dry_run, NULL};

    if (!run || (!dry_run && !begin(subject, run, kind, error)))
        return -1;

    const Range *range = subject->range;
    const Restore restore = {range->set, run->direct, subject->paths,
                             dry_run,    force,       lifts_ref_guard(run->plan),
                             outcomes};
    restore_files(&restore);
    if (!subject->paths)
        restore_refs(&restore, run->config.step_saver);
    for (guint i = 0; i < outcomes->len; i++)
        report.totals[g_array_index(outcomes, Outcome, i).kind]++;

    int status =
        report.totals[OUTCOME_KEPT] + report.totals[OUTCOME_FAILED] + range->set->gaps->len > 0;
    if (!dry_run) {
        StepMoment end = {MOMENT_END, report.totals[OUTCOME_KEPT] > 0 ? "kept" : NULL,
                          recorder_number(subject->recorder), 0};

        if (!timeline_cut(subject->workspace, &end, error))
            return -1;
        g_clear_pointer(&run->config.step_saver, save_free);
        g_clear_pointer(&run->config.saver, saver_free);
        recorder_end(subject->recorder, status);
    }
    for (guint i = 0; i < range->runs->len; i++)
        g_ptr_array_add(runs,
                        history_read(subject->workspace, g_array_index(range->runs, unsigned, i)));
    if (!dry_run && runs->len > 0)
        held_revive(subject->workspace,
                    ((const HistoryRun *)runs->pdata[0])->started * G_USEC_PER_SEC);
    if (!dry_run && g_str_equal(kind, REVERSAL_UNDO))
        report.step = first_step(subject);
    (json ? print_json : print_text)(&report);
    return status;
}
