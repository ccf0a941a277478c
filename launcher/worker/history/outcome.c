#include "launcher/worker/history/outcome.h"

#include <stdio.h>

#include "policy/base/stamp.h"

/* Of what went well. All else is always printed. */
#define LINES_SHOWN 20U

static const char *const kind_names[OUTCOME_KINDS] = {"restored", "merged", "removed", "kept",
                                                      "failed"};

static void clear_outcome(void *data)
{
    g_free(((Outcome *)data)->name);
    g_clear_pointer(&((Outcome *)data)->versions, g_ptr_array_unref);
}

Outcomes outcomes_new(const Work *work, const Timeline *timeline, const GPtrArray *choices)
{
    bool is_redo = g_str_equal(work->options->spec->name, "redo");
    Outcomes outcomes = {
        work,
        timeline,
        choices,
        .dry_run = work->run == 0,
        .is_redo = is_redo,
        .outcomes = g_array_new(FALSE, FALSE, sizeof(Outcome)),
        .runs = g_hash_table_new(NULL, NULL),
        .not_saved = g_ptr_array_new_with_free_func(g_free),
        .gaps = g_ptr_array_new_with_free_func(g_free),
    };

    g_array_set_clear_func(outcomes.outcomes, clear_outcome);
    return outcomes;
}

void outcomes_clear(Outcomes *outcomes)
{
    g_array_unref(outcomes->outcomes);
    g_hash_table_unref(outcomes->runs);
    g_ptr_array_unref(outcomes->not_saved);
    g_ptr_array_unref(outcomes->gaps);
}

Outcome *outcomes_add(Outcomes *outcomes, OutcomeKind kind, const char *name, const char *reason)
{
    const char *shorter = history_short_path(name, outcomes->work->workspace->project);
    Outcome outcome = {kind, *name != '/', g_strdup(shorter), g_intern_string(reason), NULL};

    g_array_append_val(outcomes->outcomes, outcome);
    return &g_array_index(outcomes->outcomes, Outcome, outcomes->outcomes->len - 1);
}

/* An undo that an earlier one in the choice has reversed says nothing new. */
static bool is_shown(const Outcomes *outcomes, const Run *run)
{
    bool has_step = false;

    for (guint i = 0; i < outcomes->choices->len; i++)
        has_step |= g_hash_table_size(((const Choice *)outcomes->choices->pdata[i])->steps) > 0;
    return g_hash_table_contains(outcomes->runs, GUINT_TO_POINTER(run->log->number)) &&
           (!run_is_reversal(run) || !has_step || g_hash_table_size(outcomes->runs) == 1);
}

static bool is_chosen(const Outcomes *outcomes, const Step *step)
{
    for (guint i = 0; i < outcomes->choices->len; i++)
        if (g_hash_table_contains(((const Choice *)outcomes->choices->pdata[i])->steps, step))
            return true;
    return false;
}

/* Of Step: the chosen ones of the run. */
static GPtrArray *chosen_steps(const Outcomes *outcomes, const Run *run)
{
    GPtrArray *steps = g_ptr_array_new();

    for (guint i = 0; i < run->steps->len; i++)
        if (is_chosen(outcomes, run->steps->pdata[i]))
            g_ptr_array_add(steps, run->steps->pdata[i]);
    return steps;
}

/* Of const HistoryBrokered *: those that may have published what is taken back. */
static GPtrArray *find_pushes(const Outcomes *outcomes)
{
    GPtrArray *pushes = g_ptr_array_new();
    gint64 since = G_MAXINT64;

    for (guint i = 0; i < outcomes->timeline->runs->len; i++) {
        const Run *run = outcomes->timeline->runs->pdata[i];
        g_autoptr(GPtrArray) steps = chosen_steps(outcomes, run);
        const Step *first = steps->len > 0 && is_shown(outcomes, run) ? steps->pdata[0] : NULL;

        if (first)
            since =
                MIN(since, first == run->steps->pdata[0] ? run->journal->started
                                                         : first->log->began.time / NS_PER_SECOND);
        report_find_pushes(run, since, pushes);
    }
    return pushes;
}

/* Whether a step that stays has moved a ref after one that is taken back. */
static bool leaves_commits(const Outcomes *outcomes)
{
    bool is_after = false;

    for (guint i = 0; i < outcomes->timeline->steps->len; i++) {
        const Step *step = outcomes->timeline->steps->pdata[i];

        if (is_chosen(outcomes, step))
            is_after = true;
        else if (is_after && step_stands(step) && step->log->refs > 0)
            return true;
    }
    return false;
}

static void add_outcome_json(json_object *changes, const Outcome *outcome)
{
    json_object *row = output_append_object(changes);
    bool is_merged = outcome->kind == OUTCOME_MERGED;

    output_add_text(row, "outcome", kind_names[is_merged ? OUTCOME_RESTORED : outcome->kind]);
    output_add_text(row, outcome->is_ref ? "ref" : "path", outcome->name);
    if (is_merged)
        output_add(row, "merged", json_object_new_boolean(true));
    if (outcome->reason)
        output_add_text(row, "reason", outcome->reason);

    json_object *versions =
        outcome->versions ? output_add(row, "versions", json_object_new_array()) : NULL;
    for (guint i = 0; versions && i < outcome->versions->len; i++)
        output_add_text(output_append_object(versions), "command", outcome->versions->pdata[i]);
}

static void print_json(const Outcomes *outcomes, const GPtrArray *pushes)
{
    json_object *object = output_report();

    output_add_text(object, "workspace", outcomes->work->workspace->name);
    output_add(object, "dry_run", json_object_new_boolean(outcomes->dry_run));

    json_object *runs = output_add(object, "runs", json_object_new_array());
    for (guint i = 0; i < outcomes->timeline->runs->len; i++) {
        const Run *run = outcomes->timeline->runs->pdata[i];

        if (is_shown(outcomes, run))
            json_object_array_add(runs, output_run_json(run->journal));
    }

    json_object *changes = output_add(object, "changes", json_object_new_array());
    for (guint i = 0; i < outcomes->outcomes->len; i++)
        add_outcome_json(changes, &g_array_index(outcomes->outcomes, Outcome, i));
    output_add(object, "not_saved", output_strings(outcomes->not_saved));
    output_add(object, "pushes", report_pushes_json(pushes));
    output_add(object, "incomplete", output_strings(outcomes->gaps));
    output_print(object);
}

static void print_run(const Outcomes *outcomes, const Run *run)
{
    g_autoptr(GPtrArray) steps = chosen_steps(outcomes, run);
    bool is_part = steps->len < run->steps->len;

    output_run(run->journal);
    for (guint i = 0; is_part && i < MIN(steps->len, LINES_SHOWN); i++) {
        const LogStep *step = ((const Step *)steps->pdata[i])->log;
        g_autofree char *command = report_step_command(step);

        output_line("Step %u.%u: %s", step->run, step->number, command);
    }
    if (is_part && steps->len > LINES_SHOWN)
        output_line("and %u more steps", steps->len - LINES_SHOWN);
}

static void print_outcomes(const Outcomes *outcomes, bool are_troubles)
{
    guint shown = 0, more = 0;

    for (guint i = 0; i < outcomes->outcomes->len; i++) {
        const Outcome *outcome = &g_array_index(outcomes->outcomes, Outcome, i);
        bool is_plain = !are_troubles && !outcome->is_ref && outcome->kind != OUTCOME_MERGED &&
                        !outcome->versions;

        if ((outcome->kind >= OUTCOME_KEPT) != are_troubles)
            continue;
        if (is_plain && !outcomes->dry_run && ++shown > LINES_SHOWN) {
            more++;
            continue;
        }

        g_autofree char *column = g_strdup_printf("  %-8s", kind_names[outcome->kind]);
        output_word(are_troubles ? COLOUR_RED : COLOUR_GREEN, column);
        output_line("  %s%s%s", outcome->name, outcome->reason ? ": " : "", outcome->reason ?: "");
        for (guint k = 0; outcome->versions && k < outcome->versions->len; k++)
            output_line("            a saved version: `%s`",
                        (const char *)outcome->versions->pdata[k]);
    }
    if (more > 0)
        output_line("  and %u more", more);
}

/* The options that mean the same steps again, after this undo has counted as done. */
static void append_steps(GString *command, const Outcomes *outcomes, const Choice *choice)
{
    const char *to = outcomes->is_redo ? NULL : options_value(outcomes->work->options, "to");
    const Step *first = NULL;
    bool is_one_run = true;

    for (guint i = 0; i < outcomes->timeline->steps->len; i++) {
        const Step *step = outcomes->timeline->steps->pdata[i];
        bool is_meant = g_hash_table_size(choice->steps) > 0
                            ? g_hash_table_contains(choice->steps, step)
                            : g_hash_table_contains(choice->reversals, step->run);

        if (is_meant && !first)
            first = step;
        is_one_run &= !is_meant || step->run == first->run;
    }
    if (to) {
        report_append_word(g_string_append(command, " --to"), to);
    } else if (first && is_one_run && g_hash_table_size(choice->steps) != 1) {
        g_string_append_printf(command, " --step %u", first->log->run);
    } else if (first) {
        g_string_append_printf(command, " --%s %u.%u", is_one_run ? "step" : "to", first->log->run,
                               first->log->number);
    }
    for (char **name = choice->names; name && *name; name++)
        report_append_word(command, *name);
}

static void print_advice(const Outcomes *outcomes, const char *options, const char *effect)
{
    const HistoryJob *job = outcomes->work->data;

    for (guint i = 0; i < outcomes->choices->len; i++) {
        g_autoptr(GString) command = g_string_new(NULL);

        g_string_printf(command, "wsfs undo%s%s", job->option, options);
        append_steps(command, outcomes, outcomes->choices->pdata[i]);
        output_line("`%s` %s.", command->str, effect);
    }
}

static void print_text(const Outcomes *outcomes, const GPtrArray *pushes, const unsigned *totals)
{
    const HistoryJob *job = outcomes->work->data;
    unsigned restored = totals[OUTCOME_RESTORED] + totals[OUTCOME_MERGED];

    printf("%s%s:\n", outcomes->dry_run ? "Would take back" : "Taking back",
           outcomes->is_redo ? " the undo" : "");
    for (guint i = 0; i < outcomes->timeline->runs->len; i++)
        if (is_shown(outcomes, outcomes->timeline->runs->pdata[i]))
            print_run(outcomes, outcomes->timeline->runs->pdata[i]);
    print_outcomes(outcomes, false);
    print_outcomes(outcomes, true);
    for (guint i = 0; i < outcomes->not_saved->len; i++)
        output_line("Not saved, and left as it is: %s",
                    (const char *)outcomes->not_saved->pdata[i]);
    for (guint i = 0; i < pushes->len; i++) {
        g_autofree char *push = report_push_text(pushes->pdata[i]);

        output_line("Pushed, and left as it is: %s", push);
    }
    for (guint i = 0; i < outcomes->gaps->len; i++)
        output_line("INCOMPLETE: %s", (const char *)outcomes->gaps->pdata[i]);

    if (outcomes->outcomes->len == 0)
        puts("Nothing had to change.");
    else if (!outcomes->dry_run && restored + totals[OUTCOME_REMOVED] > 0)
        output_line("%u restored, %u removed. `wsfs %s%s` reverses this.", restored,
                    totals[OUTCOME_REMOVED], outcomes->is_redo ? "undo" : "redo", job->option);
    if (!outcomes->dry_run && restored + totals[OUTCOME_REMOVED] > 0 && leaves_commits(outcomes))
        puts("Later commits stay as they are. If they have the change, commit this too.");
    if (totals[OUTCOME_KEPT] > 0)
        print_advice(outcomes, " --force",
                     "puts back what was kept too, and drops the later changes to it");
    if (totals[OUTCOME_FAILED] > 0) {
        g_autofree char *rules =
            report_missing_rules(outcomes->work, outcomes->timeline, outcomes->choices);

        print_advice(outcomes, rules,
                     *rules ? "tries again, with the rights that the run says it had"
                            : "tries again");
    }
}

int outcomes_print(const Outcomes *outcomes)
{
    g_autoptr(GPtrArray) pushes = find_pushes(outcomes);
    unsigned totals[OUTCOME_KINDS] = {0};

    for (guint i = 0; i < outcomes->outcomes->len; i++)
        totals[g_array_index(outcomes->outcomes, Outcome, i).kind]++;
    if (outcomes->work->options->json)
        print_json(outcomes, pushes);
    else
        print_text(outcomes, pushes, totals);
    return totals[OUTCOME_KEPT] + totals[OUTCOME_FAILED] + outcomes->gaps->len > 0;
}
