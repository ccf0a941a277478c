/* `wsfs check`: run a command sealed, or replay a result that still holds. */
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#include "launcher/check/context.h"
#include "launcher/check/facts.h"
#include "launcher/check/sealed.h"
#include "launcher/check/suggest.h"
#include "launcher/check/transcript.h"
#include "launcher/check/trial.h"
#include "launcher/cli/subcommand.h"
#include "launcher/common/output.h"
#include "launcher/plan/declared.h"
#include "launcher/plan/explanation.h"
#include "launcher/plan/narrow.h"
#include "launcher/plan/planner.h"
#include "launcher/supervisor/session.h"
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
    const Options *options;
    const Asker *asker; /* with its request; both NULL on the host */
    const Request *request;
} Caller;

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

/* A record from other rules may name files that a sandbox cannot see, so for one it is no record.
 */
static CheckRecord *load_record(const Plan *plan, const char *dir, bool for_sandbox)
{
    g_autofree char *path = check_record_path(dir, plan->cwd, plan->command);
    g_autoptr(CheckRecord) record = check_record_load(path);
    g_auto(GStrv) context = for_sandbox && record->context ? context_capture(plan) : NULL;

    if (!context || context_same_rules(record->context, context))
        return g_steal_pointer(&record);
    CheckRecord *none = check_record_new();
    none->doubt = g_strdup("the command has not run under these rules");
    return none;
}

/* A sandbox may use the host's record where its own does not hold. The host never uses a sandbox's.
 */
static CheckRecord *find_record(const Plan *plan, const Asker *asker, Verdict *verdict)
{
    g_autoptr(CheckRecord) own = load_record(plan, plan->workspace->check_dir, asker != NULL);

    *verdict = judge(plan, own);
    if (!asker || verdict->state == STATE_CURRENT)
        return g_steal_pointer(&own);

    g_autoptr(CheckRecord) hosts = load_record(plan, asker->plan->workspace->check_dir, true);
    g_auto(Verdict) of_hosts = judge(plan, hosts);
    if (own->context && of_hosts.state != STATE_CURRENT)
        return g_steal_pointer(&own);
    verdict_clear(verdict);
    *verdict = of_hosts;
    of_hosts = (Verdict){0};
    return g_steal_pointer(&hosts);
}

static void add_verdict(json_object *object, const Verdict *verdict, const CheckRecord *record)
{
    output_add_text(object, "state", STATE_NAMES[verdict->state]);
    output_add_text(object, "reason", verdict->state == STATE_CURRENT ? NULL : verdict->reason);
    output_add_text(object, "changed", verdict->input);
    if (verdict->state != STATE_UNVERIFIED) {
        output_add_number(object, "status", record->status);
        output_add_number(object, "time", record->ran_at);
        output_add_number(object, "inputs", (gint64)facts_count(record->facts));
    }
}

/* Into `object`, or if that is NULL as a line that starts with `title`. */
static State report_status(const Plan *plan, const Asker *asker, json_object *object,
                           const char *title)
{
    g_auto(Verdict) verdict = {0};
    g_autoptr(CheckRecord) record = find_record(plan, asker, &verdict);

    if (object)
        add_verdict(object, &verdict, record);
    else
        output_line("%s%s: %s", title, STATE_NAMES[verdict.state], verdict.reason);
    return verdict.state;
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

static CheckRecord *run_and_store(const Plan *plan, const Asker *asker, GVariant *earlier,
                                  bool *killed, GError **error)
{
    g_autofree char *path = check_record_path(plan->workspace->check_dir, plan->cwd, plan->command);
    g_autoptr(GError) unsaved = NULL;

    /* Should wsfs itself be killed, the earlier result must not pass for this run's. */
    unlink(path);
    CheckRecord *record = sealed_run(plan, asker, earlier, killed, error);
    if (!record)
        return NULL;
    if (!check_record_save(record, path, &unsaved))
        text_warn("UNVERIFIED: %s", unsaved->message);
    else if (record->doubt)
        text_warn("UNVERIFIED: %s", record->doubt);
    return record;
}

static CheckRecord *replay_or_run(const Plan *plan, const Asker *asker, bool force, bool *killed,
                                  GError **error)
{
    g_auto(Verdict) verdict = {0};
    g_autoptr(CheckRecord) last = find_record(plan, asker, &verdict);

    if (verdict.state == STATE_CURRENT && !force && (!last->merged || transcript_streams_meet())) {
        text_warn("CURRENT: replaying %s", verdict.reason);
        return transcript_play(last->transcript, error) ? g_steal_pointer(&last) : NULL;
    }
    g_autoptr(GVariant) earlier =
        is_as_left(plan, last, verdict.state) ? g_variant_ref(last->facts) : NULL;

    /* On NFS, a file that is unlinked while open lingers under another name. */
    g_clear_pointer(&last, check_record_free);
    return run_and_store(plan, asker, earlier, killed, error);
}

/* Warnings and refusals tell which files the host has, so a sandbox gets neither. */
static int check(const Plan *plan, const Caller *caller, GError **error)
{
    const Options *options = caller->options;
    bool killed = false;

    survive_broken_pipes();
    if (!caller->asker)
        plan_warn(plan);
    g_autoptr(CheckRecord) result =
        replay_or_run(plan, caller->asker, options_flag(options, "force"), &killed, error);
    if (!result)
        return -1;
    if (result->refusals && !caller->asker)
        fputs(result->refusals, stderr);
    if (options_flag(options, "trial") && !killed &&
        !trial_run(plan, caller->asker, &options->request, result, error))
        return -1;
    return result->status;
}

/* A check has no repository, so it cannot tell a worktree that its run has made from another's. */
static bool is_in_runs_worktree(const Plan *plan, const Plan *run)
{
    g_autofree char *probe = g_build_filename(plan->cwd, "file", NULL);
    g_autofree char *real = NULL;
    g_autofree char *same = NULL;

    return explanation_for_sandbox(plan, probe, &real).rule == &GUARDS[GUARD_GIT_WORKTREES] &&
           explanation_for_sandbox(run, probe, &same).verdict == VERDICT_RW;
}

static Plan *plan_check(const Caller *caller, char *const *command, GError **error)
{
    if (!caller->asker)
        return session_plan(&caller->options->request, PLAN_SEALED, command, error);

    const char *directory = caller->request->directory;
    g_autoptr(Plan) plan = plan_new_within(caller->asker->plan, error);
    if (!plan || !narrow_set_call(plan, command, directory, caller->request->environment,
                                  caller->options->request.rules, error))
        return NULL;
    if (!is_in_runs_worktree(plan, caller->asker->plan))
        return g_steal_pointer(&plan);
    text_fail(
        error,
        "check in %s: a check cannot write in a worktree made inside; run the command without it",
        directory);
    return NULL;
}

static bool list_one(const Caller *caller, char *const *command, json_object *array, GError **error)
{
    g_autoptr(Plan) plan = plan_check(caller, command, error);
    g_autofree char *text = declared_text(command);
    g_autofree char *title = g_strconcat(text, ": ", NULL);
    json_object *object = array ? output_append_object(array) : NULL;

    if (object)
        output_add_text(object, "command", text);
    if (plan)
        report_status(plan, caller->asker, object, title);
    return plan != NULL;
}

static bool list(const Caller *caller, json_object *array, GError **error)
{
    g_autoptr(Plan) own = caller->asker ? NULL : plan_check(caller, NULL, error);

    if (!own && !caller->asker)
        return false;
    g_autoptr(GPtrArray) checks = declared_checks(own ?: caller->asker->plan);
    if (checks->len == 0 && !array)
        text_warn("no check is declared; `wsfs check --suggest` prints lines for a rule file");
    for (guint i = 0; i < checks->len; i++)
        if (!list_one(caller, checks->pdata[i], array, error))
            return false;
    return true;
}

static bool suggest(const Options *options, json_object *array, GError **error)
{
    const char *dir = options->request.directory ?: ".";
    g_autoptr(GPtrArray) found = suggest_checks(dir, error);

    for (guint i = 0; found && i < found->len; i++) {
        const Suggestion *suggestion = found->pdata[i];
        json_object *object = array ? output_append_object(array) : NULL;

        if (object) {
            output_add_text(object, "command", suggestion->command);
            output_add_text(object, "source", suggestion->source);
        } else {
            output_line("check %-32s # %s", suggestion->command, suggestion->source);
        }
    }
    if (found && found->len == 0 && !array)
        text_warn("no package.json, pyproject.toml, Makefile or justfile in %s names a check", dir);
    return found != NULL;
}

/* For --status, --list and --suggest. */
static int report(const Caller *caller, const char *kind, json_object *object, GError **error)
{
    if (strcmp(kind, "status") == 0) {
        g_autoptr(Plan) plan = plan_check(caller, caller->options->arguments, error);

        return plan ? (int)report_status(plan, caller->asker, object, "") : -1;
    }
    json_object *array = object ? output_add(object, "checks", json_object_new_array()) : NULL;
    if (strcmp(kind, "list") == 0)
        return list(caller, array, error) ? 0 : -1;
    if (caller->asker) {
        text_fail(error, "check --suggest: wsfs inside the sandbox does this by itself");
        return -1;
    }
    return suggest(caller->options, array, error) ? 0 : -1;
}

/* *kind is the option that asks for a report, or NULL. */
static bool check_usage(const Options *options, const char **kind, GError **error)
{
    static const char *const flags[] = {"status", "list", "suggest", "force", "trial"};
    const size_t reports = 3;

    for (size_t i = 0; i < G_N_ELEMENTS(flags); i++) {
        if (!options_flag(options, flags[i]))
            continue;
        if (*kind)
            return text_fail(error, "check: --%s runs nothing; leave out --%s", *kind, flags[i]);
        *kind = i < reports ? flags[i] : NULL;
    }
    if (*kind && strcmp(*kind, "status") != 0)
        return !options->arguments[0] || text_fail(error, "check: --%s takes no command", *kind);
    if (!options->arguments[0])
        return text_fail(error, "check: no command given; see 'wsfs check --help'");
    return *kind || !options->json ||
           text_fail(error, "check: --json needs --status, --list or --suggest");
}

static int answer_check(const Asker *asker, const Request *request, const Options *options,
                        GError **error)
{
    const Caller caller = {options, asker, request};
    const char *kind = NULL;

    if (!check_usage(options, &kind, error))
        return -1;
    if (!kind) {
        g_autoptr(Plan) plan = plan_check(&caller, options->arguments, error);

        return plan ? check(plan, &caller, error) : -1;
    }
    json_object *object = options->json ? output_report() : NULL;
    int status = report(&caller, kind, object, error);
    if (object && status >= 0)
        output_print(object);
    else
        json_object_put(object);
    return status;
}

static int run_check(const Options *options, GError **error)
{
    return answer_check(NULL, NULL, options, error);
}

const Subcommand cmd_check = {
    .spec.name = "check",
    .spec.arguments = "[--] COMMAND...",
    .spec.summary = "Run a check sealed, or replay a result that still holds",
    .spec.details = "A result holds while nothing that the command read has changed.",
    .spec.takes = TAKES_WORKSPACE | TAKES_POLICY | TAKES_JSON | TAKES_COMMAND,
    .spec.verbs = VERBS_OF_RUN & ~VERB_BIT(RULE_CACHE),
    .spec.idle_verbs = VERB_BIT(RULE_SSH) | VERB_BIT(RULE_DEVICE) | VERB_BIT(RULE_SIGN) |
                       VERB_BIT(RULE_GIT_REMOTE) | VERB_BIT(RULE_PROTECT_REF) |
                       VERB_BIT(RULE_WORKTREES),
    .spec.own = {{"status", 0, NULL, "Run nothing; answer CURRENT, STALE or UNVERIFIED"},
                 {"force", 0, NULL, "Run even if the result is current"},
                 {"trial", 0, NULL, "Also run WITHOUT the sandbox, and compare"},
                 {"list", 0, NULL, "Show each declared check with its state"},
                 {"suggest", 0, NULL, "List the project's type checks and linters; run none"}},
    .run = run_check,
    .answer = answer_check,
    .local_flag = "suggest",
};
