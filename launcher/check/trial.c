#include "launcher/check/trial.h"

#include <string.h>
#include <sys/wait.h>

#include "launcher/check/transcript.h"
#include "launcher/sandbox/channel.h"
#include "launcher/supervisor/enter_socket.h"

#define PROJECT_MASK "<workspace>"

/* What differs between any two runs. */
static const struct {
    const char *pattern;
    const char *mask;
} NOISE[] = {
    {"/tmp/[^\\s:'\")]+", "<temporary>"},
    {"\\b(\\d+m)?\\d+(\\.\\d+)? ?([num]?s|\xc2\xb5s|secs?|(milli)?seconds?|min|minutes?)\\b",
     "<time>"},
    /* A clock or a stopwatch, but not the line and column after a file's name. */
    {"(?<![\\w:.])(\\d{4}-\\d\\d-\\d\\dT)?\\d{1,2}:\\d\\d:\\d\\d([.,]\\d+)?", "<time>"},
};

GStrv trial_normalize(GString *output, const char *link, const char *project)
{
    bool link_first = strlen(link) > strlen(project);

    for (size_t i = 0; i < output->len; i++) {
        if (output->str[i] == '\0')
            output->str[i] = '\1';
    }
    g_string_replace(output, link_first ? link : project, PROJECT_MASK, 0);
    g_string_replace(output, link_first ? project : link, PROJECT_MASK, 0);
    for (size_t i = 0; i < G_N_ELEMENTS(NOISE); i++) {
        g_autoptr(GRegex) regex = g_regex_new(NOISE[i].pattern, G_REGEX_RAW, 0, NULL);
        g_autofree char *masked =
            g_regex_replace_literal(regex, output->str, -1, 0, NOISE[i].mask, 0, NULL);

        if (masked)
            g_string_assign(output, masked);
    }
    return g_strsplit(output->str, "\n", -1);
}

/* The caller's own, with the values that `--env` sets. */
static GStrv caller_environment(const Plan *plan, const PlanRequest *request, const char *cwd)
{
    GStrv environment = g_environ_setenv(g_strdupv(plan->variables), "PWD", cwd, true);

    for (guint i = 0; i < request->rules->len; i++) {
        const Rule *rule = request->rules->pdata[i];
        g_auto(GStrv) parts = g_strsplit(rule->value, "=", 2);

        if (rule->verb == RULE_ENV && parts[0] && parts[1])
            environment = g_environ_setenv(environment, parts[0], parts[1], true);
    }
    return environment;
}

static int exit_status(int wait_status)
{
    return WIFEXITED(wait_status) ? WEXITSTATUS(wait_status) : 128 + WTERMSIG(wait_status);
}

/* As `wsfs enter` does it. */
static bool run_in_sandbox(const Plan *plan, const Asker *asker, const PlanRequest *request,
                           CheckRecord *result, GError **error)
{
    g_auto(GStrv) environment = caller_environment(plan, request, plan->cwd);
    g_autoptr(GStrvBuilder) builder = g_strv_builder_new();
    g_autoptr(GArray) live = g_array_new(FALSE, FALSE, sizeof(pid_t));
    g_autoptr(Capture) capture = capture_start(result->merged, false, error);
    g_auto(Fd) channel =
        capture ? enter_socket_connect(plan->workspace, asker->supervisor, live, error) : -1;
    g_auto(Message) message = {0};

    for (char **entry = environment; *entry; entry++) {
        g_auto(GStrv) parts = g_strsplit(*entry, "=", 2);

        g_strv_builder_add_many(builder, parts[0], parts[1], NULL);
    }
    g_auto(GStrv) variables = g_strv_builder_end(builder);
    if (channel < 0 || !enter_socket_send(channel, plan->workspace, variables, plan->command,
                                          capture->stdio, error))
        return false;
    do
        if (!channel_receive(channel, &message) || message.kind == MESSAGE_FAILED)
            return text_fail(error, "run the trial of %s: %s", plan->command[0],
                             *message.text ? message.text : "the sandbox has ended");
    while (message.kind != MESSAGE_EXITED);
    result->status = exit_status(message.value);
    return capture_finish(capture, &result->transcript, error);
}

static bool run_on_host(const Plan *plan, const PlanRequest *request, CheckRecord *result,
                        GError **error)
{
    g_autofree char *cwd = g_build_filename(plan->workspace->project, plan->workspace->start, NULL);
    g_auto(GStrv) environment = caller_environment(plan, request, cwd);
    g_autoptr(Capture) capture = capture_start(result->merged, false, error);
    g_autoptr(GError) cause = NULL;
    int status;
    GPid pid;

    if (!capture)
        return false;
    const int *stdio = capture->stdio;
    if (!g_spawn_async_with_fds(cwd, plan->command, environment,
                                G_SPAWN_SEARCH_PATH_FROM_ENVP | G_SPAWN_DO_NOT_REAP_CHILD, NULL,
                                NULL, &pid, stdio[0], stdio[1], stdio[2], &cause))
        result->status = cause->code == G_SPAWN_ERROR_NOENT ? 127 : 126;
    else if (TEMP_FAILURE_RETRY(waitpid(pid, &status, 0)) < 0)
        return text_fail_errno(error, "wait for the trial of %s", plan->command[0]);
    else
        result->status = exit_status(status);
    return capture_finish(capture, &result->transcript, error);
}

static GStrv lines_of(const Workspace *workspace, const CheckRecord *result, int fd)
{
    g_autoptr(GString) output = transcript_stream(result->transcript, fd);

    return trial_normalize(output, workspace->link, workspace->project);
}

static bool compare_stream(const Workspace *workspace, const CheckRecord *sealed,
                           const CheckRecord *host, const char *where, int fd)
{
    g_auto(GStrv) inside = lines_of(workspace, sealed, fd);
    g_auto(GStrv) outside = lines_of(workspace, host, fd);
    const char *name = fd == STDERR_FILENO ? "stderr" : "stdout";
    size_t i = 0;

    while (inside[i] && outside[i] && strcmp(inside[i], outside[i]) == 0)
        i++;
    if (!inside[i] && !outside[i])
        return true;
    text_warn("trial: DIFFERENT: line %zu of %s", i + 1, sealed->merged ? "the output" : name);
    text_warn("trial:   sealed:      %.200s", inside[i] ? inside[i] : "");
    text_warn("trial:   %s: %.200s", where, outside[i] ? outside[i] : "");
    return false;
}

bool trial_run(const Plan *plan, const Asker *asker, const PlanRequest *request,
               const CheckRecord *sealed, GError **error)
{
    g_autoptr(CheckRecord) host = check_record_new();

    host->merged = sealed->merged;
    if (!(asker ? run_in_sandbox(plan, asker, request, host, error)
                : run_on_host(plan, request, host, error)))
        return false;

    const char *where = asker ? "in this sandbox" : "on the host";
    bool same = host->status == sealed->status;
    if (!same)
        text_warn("trial: DIFFERENT: status %d sealed, %d %s", sealed->status, host->status, where);
    if (!sealed->transcript || !host->transcript) {
        text_warn("trial: output past %d MiB is not compared", TRANSCRIPT_LIMIT_MIB);
        return true;
    }
    for (int fd = STDOUT_FILENO; fd <= STDERR_FILENO; fd++)
        same = compare_stream(plan->workspace, sealed, host, where, fd) && same;
    if (same)
        text_warn("trial: SAME: status and output agree with a run %s", where);
    return true;
}
