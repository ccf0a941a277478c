/* `wsfs log`: what was refused, run by run. */
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "launcher/common/output.h"
#include "launcher/sandbox/process.h"
#include "launcher/worker/jobs.h"
#include "launcher/worker/journal.h"
#include "policy/base/text.h"

/* How much of one run has been printed. */
typedef struct {
    off_t size;
    guint refusals;
    guint brokered;
    guint gaps;
} Progress;

typedef struct {
    const Workspace *workspace;
    const Plan *sandbox;     /* that asks; or NULL on the host */
    const unsigned *own_run; /* likewise */
    bool as_json;
    GHashTable *progress; /* of Progress, by run number */
    unsigned last_run;    /* under whose title the text is */

    /* The JSON report in the making. */
    json_object *refusals;
    json_object *granted;
    json_object *gaps;
} Log;

static void print_refusal(const Log *log, const HistoryRefusal *refusal)
{
    g_autoptr(GString) line = history_refusal_subject(refusal, log->workspace->project);

    if (refusal->count > 1)
        g_string_append_printf(line, " (%" G_GUINT64_FORMAT " times)", refusal->count);
    g_string_append_printf(line, ": %s", refusal->rule);
    if (*refusal->origin)
        g_string_append_printf(line, " [%s]", refusal->origin);
    if (*refusal->detail)
        g_string_append_printf(line, ": %s", refusal->detail);
    if (*refusal->remedy) {
        g_autofree char *advice = output_advice(log->workspace, refusal->remedy);

        g_string_append_printf(line, "; %s", advice);
    }
    output_line("  %-8s %s", refusal->op, line->str);
}

static void add_if_any(json_object *object, const char *key, const char *text)
{
    output_add_text(object, key, *text ? text : NULL);
}

static json_object *refusal_json(const HistoryRun *run, const HistoryRefusal *refusal)
{
    json_object *object = json_object_new_object();

    output_add_number(object, "run", run->number);
    output_add_number(object, "time", refusal->time);
    output_add_number(object, "count", (gint64)refusal->count);
    output_add_text(object, "operation", refusal->op);
    output_add_text(object, "path", refusal->subject);
    output_add_text(object, "rule", refusal->rule);
    add_if_any(object, "from", refusal->from);
    add_if_any(object, "origin", refusal->origin);
    add_if_any(object, "detail", refusal->detail);
    add_if_any(object, "remedy", refusal->remedy);
    return object;
}

/*
 * Takes out what would tell a sandbox that the host has a file: a lookup that is logged only then,
 * and a remedy that names the nearest directory that exists. Returns whether anything is left.
 */
static bool censor(const Plan *plan, HistoryRefusal *refusal, char **remedy)
{
    g_autofree char *not_granted = rule_text(&GUARDS[GUARD_NOT_GRANTED]);
    bool is_not_granted = g_str_equal(refusal->rule, not_granted);

    if (is_not_granted)
        refusal->remedy = *remedy = text_option("rw", refusal->subject);
    if (strcmp(refusal->op, "lookup") != 0)
        return true;
    /* A rule with a final slash hides a name only while it is a directory. */
    return !is_not_granted &&
           policy_see(plan->policy, refusal->subject, false).access == POLICY_HIDDEN;
}

static void print_title(Log *log, const HistoryRun *run)
{
    if (log->last_run != run->number)
        output_run(run);
    log->last_run = run->number;
}

static void add_refusal(Log *log, const HistoryRun *run, const HistoryRefusal *recorded)
{
    HistoryRefusal refusal = *recorded;
    g_autofree char *remedy = NULL;

    if (log->sandbox && !censor(log->sandbox, &refusal, &remedy))
        return;
    if (log->as_json) {
        json_object_array_add(log->refusals, refusal_json(run, &refusal));
        return;
    }
    print_title(log, run);
    print_refusal(log, &refusal);
}

static void add_brokered(Log *log, const HistoryRun *run, const HistoryBrokered *done)
{
    if (log->as_json) {
        const HistoryRefusal same_form = {done->op, done->subject, "granted", "", done->detail, "",
                                          "",       done->time,    1};

        json_object_array_add(log->granted, refusal_json(run, &same_form));
        return;
    }
    print_title(log, run);
    output_line("  %-8s %s: %s", done->op, done->subject, done->detail);
}

static void add_gap(Log *log, const char *gap)
{
    if (log->as_json)
        json_object_array_add(log->gaps, output_text(gap));
    else
        output_line("INCOMPLETE: %s", gap);
}

static void add_news(Log *log, unsigned number)
{
    g_autofree char *path = runs_journal_path(log->workspace, number);
    Progress *progress = g_hash_table_lookup(log->progress, &number);
    struct stat st;

    if (!progress) {
        progress = g_new0(Progress, 1);
        progress->size = -1;
        g_hash_table_insert(log->progress, g_memdup2(&number, sizeof number), progress);
    }
    if (stat(path, &st) < 0 || st.st_size == progress->size)
        return;
    progress->size = st.st_size;

    g_autoptr(HistoryRun) run = history_read(log->workspace, number);
    while (progress->refusals < run->refusals->len)
        add_refusal(log, run, run->refusals->pdata[progress->refusals++]);
    while (progress->brokered < run->brokered->len)
        add_brokered(log, run,
                     &g_array_index(run->brokered, HistoryBrokered, progress->brokered++));
    while (progress->gaps < run->refusal_gaps->len)
        add_gap(log, run->refusal_gaps->pdata[progress->gaps++]);
}

/* Prints what is new since the last call. The first prints a JSON report even if it is empty. */
static bool print_news(Log *log, bool first, GError **error)
{
    g_autoptr(GArray) numbers = runs_list(log->workspace, error);
    const char *pruned = first && !log->sandbox ? runs_pruned_notice(log->workspace) : NULL;

    if (!numbers)
        return false;

    json_object *report = output_report();
    output_add_text(report, "workspace", log->workspace->name);
    output_add(report, "incomplete", log->gaps = json_object_new_array());
    output_add(report, "refusals", log->refusals = json_object_new_array());
    output_add(report, "granted", log->granted = json_object_new_array());
    if (pruned)
        add_gap(log, pruned);
    for (guint i = 0; i < numbers->len; i++) {
        unsigned number = g_array_index(numbers, unsigned, i);

        /* Other runs had other rules, and may have seen more. */
        if (!log->sandbox || *log->own_run == number)
            add_news(log, number);
    }

    size_t news = json_object_array_length(log->gaps) + json_object_array_length(log->refusals) +
                  json_object_array_length(log->granted);
    if (log->as_json && (first || news > 0))
        output_print(report);
    else
        json_object_put(report);
    return (fflush(stdout) == 0 && !ferror(stdout)) || text_fail_errno(error, "write the report");
}

int log_work(const Work *work, GError **error)
{
    process_require_confined();

    const Workspace *workspace = work->workspace;
    const Options *options = work->options;
    g_autoptr(GHashTable) progress = g_hash_table_new_full(g_int_hash, g_int_equal, g_free, g_free);
    Log log = {workspace, work->plan, work->data, options->json, .progress = progress};
    bool follow = options_flag(options, "follow");
    bool ok = print_news(&log, true, error);

    if (ok && !follow && !log.as_json && log.last_run == 0)
        output_line("No refusals are on record for %sworkspace %s.",
                    work->plan ? "this run of " : "", workspace->name);
    while (ok && follow && output_pause())
        ok = print_news(&log, false, error);
    return ok ? 0 : -1;
}
