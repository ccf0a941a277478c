#include "launcher/cli/inside.h"

#include <stdlib.h>
#include <string.h>

#include "launcher/broker/remote.h"
#include "launcher/broker/signing.h"
#include "launcher/check/transcript.h"
#include "launcher/session/client.h"
#include "policy/base/text.h"

extern const Subcommand cmd_check, cmd_checkpoint, cmd_explain, cmd_log;

/* A verb is a subcommand with an `answer`, or has a handler that reads the words itself. */
static const struct {
    const char *name;
    const Subcommand *command;
    RequestHandler handler;
} VERBS[] = {
    {"check", &cmd_check, NULL},
    {"checkpoint", &cmd_checkpoint, NULL},
    {"explain", &cmd_explain, NULL},
    {"log", &cmd_log, NULL},
    {"git-fetch", NULL, remote_answer_fetch},
    {"git-list", NULL, remote_answer_list},
    {"git-push", NULL, remote_answer_push},
    {"sign", NULL, signing_answer},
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

int inside_ask(const Subcommand *command, int argc, char **argv, GError **error)
{
    /* A check's sandbox has no socket. */
    if (!command->answer || access(PLAN_SOCKET, F_OK) < 0) {
        fail_for_host(command->spec.name, error);
        return -1;
    }
    g_autoptr(Options) options = options_parse(&command->spec, argc, argv, error);
    if (!options || !check_rules(options, error))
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
    spec.verbs = spec.takes & TAKES_RULES ? VERB_BIT(RULE_ENV) : 0;
    spec.takes &= ~(unsigned)TAKES_RULES;
    g_autoptr(Options) options =
        options_parse(&spec, (int)g_strv_length(request->words), request->words, error);
    if (!options)
        return -1;
    if (options->request.workspace && strcmp(options->request.workspace, own) != 0) {
        text_fail(error, "%s -w %s: a sandbox can ask only about its own workspace, %s", spec.name,
                  options->request.workspace, own);
        return -1;
    }
    return command->answer(asker, request, options, error);
}

int inside_answer(const Asker *asker, const Request *request, GError **error)
{
    for (size_t i = 0; i < G_N_ELEMENTS(VERBS); i++)
        if (strcmp(VERBS[i].name, request->words[0]) == 0)
            return VERBS[i].command ? answer_subcommand(VERBS[i].command, asker, request, error)
                                    : VERBS[i].handler(asker, request, error);
    fail_for_host(request->words[0], error);
    return -1;
}
