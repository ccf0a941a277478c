#include "launcher/worker/history/report.h"

#include <string.h>

#include "launcher/worker/history/released.h"
#include "launcher/worker/history/select.h"
#include "policy/base/text.h"

#define COMMAND_SHOWN 100U
#define BURST_SHOWN 30U

GPtrArray *report_read_choices(const Work *work, const Timeline *timeline)
{
    const GPtrArray *words = ((const HistoryJob *)work->data)->chosen;
    GPtrArray *choices = g_ptr_array_new_with_free_func((GDestroyNotify)choice_free);

    for (guint i = 1; i < words->len; i++) {
        Choice *choice = choice_parse(timeline, words->pdata[i]);

        if (choice)
            g_ptr_array_add(choices, choice);
    }
    return choices;
}

bool report_has_run(const GPtrArray *choices, const Run *run)
{
    for (guint i = 0; i < choices->len; i++)
        if (choice_has_run(choices->pdata[i], run))
            return true;
    return false;
}

void report_append_word(GString *command, const char *word)
{
    bool is_plain = *word && !word[strspn(word, G_CSET_a_2_z G_CSET_A_2_Z G_CSET_DIGITS "./_-@:+")];
    g_autofree char *quoted = is_plain ? g_strdup(word) : g_shell_quote(word);

    g_string_append_printf(command, " %s", quoted);
}

static bool is_on_record(const Timeline *timeline, const char *name)
{
    g_autoptr(GHashTable) steps = select_steps_of(timeline, name);

    return g_hash_table_size(steps) > 0;
}

bool report_unknown_name(const Work *work, const Timeline *timeline, guint index, const char *cause,
                         GError **error)
{
    const HistoryJob *job = work->data;
    const char *given = work->options->arguments[index], *name = work->options->spec->name;
    g_autofree char *branch = g_strconcat("refs/heads/", given, NULL);
    g_autoptr(Choice) step = select_alone(timeline, given, NULL);
    g_autoptr(Choice) moment = select_since(timeline, given, NULL);
    g_autoptr(GString) command = g_string_new(NULL);
    bool is_branch = is_on_record(timeline, branch);

    if (is_on_record(timeline, job->names[index])) {
        report_append_word(command, job->names[index]);
        return text_fail(error, "%s %s: %s; see `wsfs history%s%s`", name, given, cause,
                         job->option, command->str);
    }
    if (!is_branch && (!moment || g_str_equal(name, "history")))
        return text_fail(error, "%s %s: no step on record has changed that; see `wsfs history%s`",
                         name, given, job->option);
    g_string_append(command, is_branch ? "" : step ? " --step" : " --to");
    report_append_word(command, is_branch ? branch : given);
    return text_fail(error, "%s %s: no such path is on record; for the %s, give `wsfs %s%s%s`",
                     name, given,
                     is_branch ? "branch"
                     : step    ? "step"
                               : "checkpoint",
                     name, job->option, command->str);
}

bool report_check_names(const Work *work, const Timeline *timeline, GError **error)
{
    char *const *names = ((const HistoryJob *)work->data)->names;
    struct stat st;

    for (guint i = 0; names && names[i]; i++)
        if ((*names[i] != '/' || lstat(names[i], &st) < 0) && !is_on_record(timeline, names[i]))
            return report_unknown_name(work, timeline, i, "", error);
    return true;
}

void report_add_once(GPtrArray *strings, char *string)
{
    if (string && !g_ptr_array_find_with_equal_func(strings, string, g_str_equal, NULL))
        g_ptr_array_add(strings, g_steal_pointer(&string));
    g_free(string);
}

void report_pruned(const Timeline *timeline, const Choice *choice, GPtrArray *gaps)
{
    const Run *previous = NULL;

    if (time_compare(choice->since, TIME_START) == 0)
        return;
    for (guint i = 0; i < timeline->runs->len; previous = timeline->runs->pdata[i++]) {
        const Run *run = timeline->runs->pdata[i];
        const Step *first = run->steps->len > 0 ? run->steps->pdata[0] : NULL;
        bool follows_hole = run->log->number > (previous ? previous->log->number + 1 : 1);

        /* The clock counts steps, so there was none just after the checkpoint but this run's. */
        if (follows_hole && first && first->log->began.moment != choice->since.moment + 1 &&
            time_compare((LogTime){first->log->began.moment, 0}, choice->since) > 0)
            report_add_once(gaps, g_strdup(runs_pruned_notice(timeline->workspace)));
    }
}

void report_find_pushes(const Run *run, gint64 since, GPtrArray *pushes)
{
    for (guint i = 0; i < run->journal->brokered->len; i++) {
        HistoryBrokered *each = &g_array_index(run->journal->brokered, HistoryBrokered, i);

        if (g_str_equal(each->op, "pushed") && each->time >= since)
            g_ptr_array_add(pushes, each);
    }
}

char *report_push_text(const HistoryBrokered *push)
{
    return g_strconcat(push->subject, *push->detail ? ": " : "", push->detail, NULL);
}

json_object *report_pushes_json(const GPtrArray *pushes)
{
    json_object *rows = json_object_new_array();

    for (guint i = 0; i < pushes->len; i++) {
        const HistoryBrokered *push = pushes->pdata[i];
        json_object *row = output_append_object(rows);

        output_add_text(row, "subject", push->subject);
        output_add_text(row, "detail", push->detail);
        output_add_number(row, "time", push->time);
    }
    return rows;
}

char *report_missing_rules(const Work *work, const Timeline *timeline, const GPtrArray *choices)
{
    g_autoptr(GPtrArray) rules = g_ptr_array_new_with_free_func(g_free);

    g_ptr_array_add(rules, g_strdup(""));
    for (guint i = 0; work->options->request.rules->len == 0 && i < timeline->steps->len; i++) {
        const Step *step = timeline->steps->pdata[i];

        if (step->run->source != SOURCE_STEPS || !report_has_run(choices, step->run))
            continue;

        g_autoptr(Converted) converted = released_read(timeline, step->run, step->log);
        for (guint k = 0; k < converted->rules->len; k++)
            report_add_once(rules, g_strdup(converted->rules->pdata[k]));
    }
    g_ptr_array_add(rules, NULL);
    return g_strjoinv(" ", (char **)rules->pdata);
}

char *report_step_command(const LogStep *step)
{
    size_t shown = step->is_burst ? BURST_SHOWN : COMMAND_SHOWN;
    g_autofree char *line = g_strdelimit(g_strndup(step->command, shown), "\n\t", ' ');

    return g_strconcat(step->is_burst ? "written by " : "", line,
                       strlen(step->command) > shown ? "..." : "", NULL);
}
