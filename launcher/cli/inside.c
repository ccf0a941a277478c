#include "launcher/cli/inside.h"

#include <stdlib.h>
#include <string.h>

#include "launcher/broker/remote.h"
#include "launcher/broker/signing.h"
#include "launcher/check/transcript.h"
#include "launcher/delegate/worker_process.h"
#include "launcher/sandbox/client.h"
#include "launcher/sandbox/process.h"
#include "policy/base/text.h"

/* The subcommands that a worker answers, from parsing their options on. */
static const struct {
    const Subcommand *command;
    WorkRights rights;
} WORKER_VERBS[] = {
    {&cmd_checkpoint, WORK_TIDIES},
    {&cmd_explain, WORK_READS},
    {&cmd_log, WORK_READS},
};

static const struct {
    const char *name;
    RequestHandler handler;
} BROKER_VERBS[] = {
    {"git-fetch", remote_answer_fetch},
    {"git-list", remote_answer_list},
    {"git-push", remote_answer_push},
    {"sign", signing_answer},
};

static bool fail_for_host(const char *name, GError **error)
{
    return text_fail(error, "%s: this is already inside a wsfs sandbox; use a terminal on the host",
                     name);
}

static bool check_rules(const Options *options, GError **error)
{
    const PlanRequest *given = &options->request;
    bool has_rules = given->policy_files || given->profile;

    for (guint i = 0; i < given->rules->len; i++)
        has_rules |= ((const Rule *)given->rules->pdata[i])->verb != RULE_ENV;
    return !has_rules ||
           text_fail(error, "%s: inside a sandbox the rules are those of its run, plus --env",
                     options->spec->name);
}

bool inside_can_ask(const Subcommand *command, GError **error)
{
    /* A check's sandbox has no socket. */
    return (command->answer && access(PLAN_SOCKET, F_OK) == 0) ||
           fail_for_host(command->spec.name, error);
}

int inside_ask(const Subcommand *command, const Options *options, char **argv, GError **error)
{
    if (!check_rules(options, error))
        return -1;
    if (command->local_flag && options_flag(options, command->local_flag))
        return command->run(options, error);

    const char *given = options->request.directory ?: ".";
    g_autofree char *directory = realpath(given, NULL);
    if (!directory) {
        text_fail_errno(error, "%s: find the directory %s", command->spec.name, given);
        return -1;
    }
    const Request request = {transcript_streams_meet(), directory, environ, argv};
    return client_ask(&request, -1, error);
}

static int answer_subcommand(const Subcommand *command, const Asker *asker, const Request *request,
                             GError **error)
{
    const char *own = asker->plan->workspace->name;
    OptionsSpec spec = command->spec;

    /* Merely to parse another rule, wsfs would read the host's files or variables. */
    spec.verbs &= VERB_BIT(RULE_ENV);
    spec.takes &= ~(unsigned)(TAKES_POLICY | TAKES_PROFILE);
    g_autoptr(Options) options = options_parse(&spec, request->words, error);
    if (!options)
        return -1;
    if (options->request.workspace && strcmp(options->request.workspace, own) != 0) {
        text_fail(error, "%s -w %s: a sandbox can ask only about its own workspace, %s", spec.name,
                  options->request.workspace, own);
        return -1;
    }
    return command->answer(asker, request, options, error);
}

typedef struct {
    const Subcommand *command;
    const Asker *asker;
    const Request *request;
} Question;

static int answer_work(const Work *work, GError **error)
{
    process_require_confined();

    const Question *question = work->data;
    return answer_subcommand(question->command, question->asker, question->request, error);
}

int inside_answer(const Asker *asker, const Request *request, GError **error)
{
    const char *verb = request->words[0];

    for (size_t i = 0; i < G_N_ELEMENTS(WORKER_VERBS); i++) {
        const Question question = {WORKER_VERBS[i].command, asker, request};
        const Work work = {answer_work, WORKER_VERBS[i].rights, asker->plan->workspace, asker->plan,
                           .data = &question};

        if (g_str_equal(verb, question.command->spec.name))
            return worker_run(&work, NULL, error);
    }
    for (size_t i = 0; i < G_N_ELEMENTS(BROKER_VERBS); i++)
        if (g_str_equal(verb, BROKER_VERBS[i].name))
            return BROKER_VERBS[i].handler(asker, request, error);
    /* A check needs a sandbox of its own, which a worker cannot start. */
    if (g_str_equal(verb, cmd_check.spec.name))
        return answer_subcommand(&cmd_check, asker, request, error);
    fail_for_host(verb, error);
    return -1;
}
