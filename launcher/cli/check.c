/* `wsfs check`: run a command sealed, or replay a result that still holds. */
#include <signal.h>
#include <stdio.h>
#include <time.h>
#include <unistd.h>

#include "launcher/check/context.h"
#include "launcher/check/facts.h"
#include "launcher/check/sealed.h"
#include "launcher/check/transcript.h"
#include "launcher/check/trial.h"
#include "launcher/cli/output.h"
#include "launcher/cli/subcommand.h"
#include "launcher/session/session.h"
#include "policy/base/text.h"

/* The values are the exit statuses of --status. */
typedef enum {
    STATE_CURRENT,
    STATE_STALE,
    STATE_UNVERIFIED,
} State;

static const char *const STATE_NAMES[] = {"CURRENT", "STALE", "UNVERIFIED"};

typedef struct {
    State state;
    char *reason;
    char *input; /* of STATE_STALE: a path, or a name from the context */
} Verdict;

typedef struct {
    bool status;
    bool force;
    bool trial;
} Flags;

static void verdict_clear(Verdict *verdict)
{
    g_free(verdict->reason);
    g_free(verdict->input);
}

G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Verdict, verdict_clear)

static Verdict stale(const char *input, const char *what)
{
    return (Verdict){STATE_STALE, g_strjoin(" ", input, what, NULL), g_strdup(input)};
}

static Verdict current(const CheckRecord *record)
{
    time_t ran_at = record->ran_at;
    char when[32] = "";
    struct tm local;

    if (localtime_r(&ran_at, &local))
        strftime(when, sizeof(when), "%Y-%m-%d %H:%M:%S", &local);
    return (Verdict){STATE_CURRENT,
                     g_strdup_printf("the run of %s (status %d, inputs %zu)", when, record->status,
                                     facts_count(record->facts)),
                     NULL};
}

static Verdict compare_inputs(const Plan *plan, const CheckRecord *record)
{
    gint64 began = stamp_now();
    g_auto(GStrv) context = context_capture(plan);
    const char *changed = context_difference(record->context, context);
    FactChange change;

    if (changed)
        return stale(changed, "changed");
    if (!facts_hold(record->facts, plan->policy, record->verified_at, &change)) {
        g_autofree char *path = change.path;

        return stale(path, change.what);
    }
    check_record_mark_verified(record, began);
    return current(record);
}

/* The one place that lets a result pass for CURRENT. */
static Verdict judge(const Plan *plan, const CheckRecord *record)
{
    char *leak = context_leak(plan);

    if (leak || record->doubt)
        return (Verdict){STATE_UNVERIFIED, leak ? leak : g_strdup(record->doubt), NULL};
    return compare_inputs(plan, record);
}

/* Whether everything is as the record's run left it, be that run's result trusted or not. */
static bool is_as_left(const Plan *plan, const CheckRecord *record, State judged)
{
    if (!record->facts || facts_count(record->facts) == 0)
        return false;
    if (judged != STATE_UNVERIFIED)
        return judged == STATE_CURRENT;
    g_auto(Verdict) verdict = compare_inputs(plan, record);
    return verdict.state == STATE_CURRENT;
}

static void print_json(const Verdict *verdict, const CheckRecord *record)
{
    json_object *report = output_report();

    output_add_text(report, "state", STATE_NAMES[verdict->state]);
    output_add_text(report, "reason", verdict->state == STATE_CURRENT ? NULL : verdict->reason);
    output_add_text(report, "changed", verdict->input);
    if (verdict->state != STATE_UNVERIFIED) {
        output_add_number(report, "status", record->status);
        output_add_number(report, "time", record->ran_at);
        output_add_number(report, "inputs", (gint64)facts_count(record->facts));
    }
    output_print(report);
}

static int report_status(const Plan *plan, const char *path, bool json)
{
    g_autoptr(CheckRecord) record = check_record_load(path);
    g_auto(Verdict) verdict = judge(plan, record);
    g_autofree char *reason = text_escape(verdict.reason);

    if (json)
        print_json(&verdict, record);
    else
        printf("%s: %s\n", STATE_NAMES[verdict.state], reason);
    return (int)verdict.state;
}

static void on_broken_pipe(int number)
{
    (void)number;
}

/* A reader that leaves must not cost the exit status. Unlike SIG_IGN, no command inherits this. */
static void survive_broken_pipes(void)
{
    sigaction(SIGPIPE, &(struct sigaction){.sa_handler = on_broken_pipe}, NULL);
}

static CheckRecord *run_and_store(const Plan *plan, const char *path, GVariant *earlier,
                                  bool *killed, GError **error)
{
    g_autoptr(GError) unsaved = NULL;

    /* Should wsfs itself be killed, the earlier result must not pass for this run's. */
    unlink(path);
    CheckRecord *record = sealed_run(plan, earlier, killed, error);
    if (!record)
        return NULL;
    if (!check_record_save(record, path, &unsaved))
        text_warn("UNVERIFIED: %s", unsaved->message);
    else if (record->doubt)
        text_warn("UNVERIFIED: %s", record->doubt);
    return record;
}

static CheckRecord *replay_or_run(const Plan *plan, const char *path, bool force, bool *killed,
                                  GError **error)
{
    g_autoptr(CheckRecord) last = check_record_load(path);
    g_auto(Verdict) verdict = judge(plan, last);

    if (verdict.state == STATE_CURRENT && !force && (!last->merged || transcript_streams_meet())) {
        text_warn("CURRENT: replaying %s", verdict.reason);
        return transcript_play(last->transcript, error) ? g_steal_pointer(&last) : NULL;
    }
    g_autoptr(GVariant) earlier =
        is_as_left(plan, last, verdict.state) ? g_variant_ref(last->facts) : NULL;

    /* On NFS, a file that is unlinked while open lingers under another name. */
    g_clear_pointer(&last, check_record_free);
    return run_and_store(plan, path, earlier, killed, error);
}

static int check(const Plan *plan, const Options *options, const Flags *flags, const char *path,
                 GError **error)
{
    bool killed = false;

    survive_broken_pipes();
    plan_warn(plan);
    g_autoptr(CheckRecord) result = replay_or_run(plan, path, flags->force, &killed, error);
    if (!result)
        return -1;
    if (result->refusals)
        fputs(result->refusals, stderr);
    if (flags->trial && !killed && !trial_run(plan, &options->request, result, error))
        return -1;
    return result->status;
}

static bool check_usage(const Options *options, const Flags *flags, GError **error)
{
    if (!options->arguments[0])
        return text_fail(error, "check: no command given; see 'wsfs check --help'");
    if (flags->status && (flags->force || flags->trial))
        return text_fail(error, "check: --status runs nothing; leave out %s",
                         flags->force ? "--force" : "--trial");
    if (options->json && !flags->status)
        return text_fail(error, "check: --json needs --status");
    return true;
}

static int run_check(const Options *options, GError **error)
{
    const Flags flags = {options_flag(options, "status"), options_flag(options, "force"),
                         options_flag(options, "trial")};

    if (!check_usage(options, &flags, error))
        return -1;
    g_autoptr(Plan) plan = session_plan(&options->request, PLAN_SEALED, options->arguments, error);
    if (!plan)
        return -1;
    g_autofree char *path = check_record_path(plan->workspace->check_dir, plan->cwd, plan->command);
    if (flags.status)
        return report_status(plan, path, options->json);
    return check(plan, options, &flags, path, error);
}

const Subcommand cmd_check = {
    .brief = "Run a check sealed, or replay a result that still holds",
    .spec.name = "check",
    .spec.arguments = "[--] COMMAND...",
    .spec.summary =
        "Run a command sealed, or replay its result if nothing that it read has changed.",
    .spec.takes = TAKES_WORKSPACE | TAKES_RULES | TAKES_JSON | TAKES_COMMAND,
    .spec.own = {{"status", 0, NULL, "Run nothing; answer CURRENT, STALE or UNVERIFIED"},
                 {"force", 0, NULL, "Run even if the result is current"},
                 {"trial", 0, NULL, "Also run WITHOUT the sandbox, and compare"}},
    .run = run_check,
};
