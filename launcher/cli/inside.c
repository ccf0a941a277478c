#include "launcher/cli/inside.h"

#include <stdlib.h>
#include <string.h>

#include "launcher/check/transcript.h"
#include "launcher/session/client.h"
#include "policy/base/text.h"

extern const Subcommand cmd_explain, cmd_log;

/* A verb is a subcommand with an `answer`, or has a handler that reads the words itself. */
static const struct {
    const char *name;
    const Subcommand *command;
    RequestHandler handler;
} VERBS[] = {
    {"explain", &cmd_explain, NULL},
    {"log", &cmd_log, NULL},
};

static bool fail_for_host(const char *name, GError **error)
{
    return text_fail(error, "%s: this is already inside a wsfs sandbox; use a terminal on the host",
                     name);
}

int inside_ask(const Subcommand *command, int argc, char **argv, GError **error)
{
    /* A check's sandbox has no socket. */
    if (!command->answer || access(PLAN_SOCKET, F_OK) < 0) {
        fail_for_host(command->spec.name, error);
        return -1;
    }
    g_autoptr(Options) options = options_parse(&command->spec, argc, argv, error);
    if (!options)
        return -1;

    const char *given = options->request.directory ?: ".";
    g_autofree char *directory = realpath(given, NULL);
    if (!directory) {
        text_fail_errno(error, "%s: find the directory %s", command->spec.name, given);
        return -1;
    }
    const Request request = {transcript_streams_meet(), directory, environ, argv};
    return client_ask(&request, -1, error);
}

/* Each of these would have wsfs read the host's files, or another workspace's, for the sandbox. */
static bool check_options(const Asker *asker, const Options *options, GError **error)
{
    const PlanRequest *given = &options->request;
    const char *name = options->spec->name;
    const char *other = NULL;

    if (given->workspace && strcmp(given->workspace, asker->plan->workspace->name) != 0)
        return text_fail(error, "%s -w %s: a sandbox can ask only about its own workspace, %s",
                         name, given->workspace, asker->plan->workspace->name);
    for (guint i = 0; i < given->rules->len; i++) {
        const Rule *rule = given->rules->pdata[i];

        if (rule->verb != RULE_ENV)
            other = rule_verb_name(rule->verb);
    }
    if (given->policy_files || given->profile)
        other = given->profile ? "profile" : "policy";
    return !other || text_fail(error, "%s --%s: inside a sandbox the rules are those of its run",
                               name, other);
}

static int answer_subcommand(const Subcommand *command, const Asker *asker, const Request *request,
                             GError **error)
{
    g_autoptr(Options) options =
        options_parse(&command->spec, (int)g_strv_length(request->words), request->words, error);

    if (!options || !check_options(asker, options, error))
        return -1;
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
