#include "launcher/broker/broker.h"

#include <string.h>

#include "fs/record/format.h"
#include "launcher/plan/git_access.h"
#include "policy/base/file.h"
#include "policy/base/text.h"
#include "policy/git/format/secrets.h"

#define LOGGED_LIMIT 300

#define COMMAND_KEYS                                                                               \
    "^(core\\.(sshcommand|askpass)|credential\\..*helper|gpg\\..*(program|command))$"

/* The paths in a command of the user's, which may be a shell's: "!sh /x", "ssh -F ~/y". */
static bool check_command(const Plan *plan, const char *command, GError **error)
{
    g_auto(GStrv) words = g_strsplit_set(command, " \t\n!\"';", -1);

    for (char **word = words; *word; word++) {
        const char *in_home = path_below(*word, "~") ?: path_below(*word, "$HOME");

        if ((in_home || **word == '/') &&
            git_access_is_in_reach(plan, in_home ? plan->home : "/", in_home ?: *word))
            return text_fail(error,
                             "%s is writable: git's settings name it for use with your keys on "
                             "the host; move it out of the run's reach",
                             *word);
    }
    return true;
}

static bool check_commands(const Plan *plan, const HostGit *git, GError **error)
{
    static const char *const variables[] = {"GIT_SSH", "GIT_SSH_COMMAND", "GIT_ASKPASS",
                                            "SSH_ASKPASS"};
    g_autofree char *settings =
        host_git_text(git, GIT_ARGUMENTS("config", "--get-regexp", COMMAND_KEYS), NULL);

    for (size_t i = 0; i < G_N_ELEMENTS(variables); i++)
        if (!check_command(plan, g_getenv(variables[i]) ?: "", error))
            return false;
    return check_command(plan, settings ?: "", error);
}

HostGit *broker_begin(const Plan *plan, GError **error)
{
    g_auto(GStrv) entries = g_strsplit(g_getenv("PATH") ?: "", ":", -1);
    g_autoptr(GString) kept = g_string_new(NULL);

    if (!git_access_check_settings(plan, error))
        return NULL;
    for (char **entry = entries; *entry; entry++)
        if (**entry == '/' && !git_access_is_in_reach(plan, "/", *entry))
            g_string_append_printf(kept, "%s%s", kept->len ? ":" : "", *entry);
    g_setenv("PATH", kept->len ? kept->str : "/usr/bin:/bin", TRUE);
    g_setenv("GIT_TERMINAL_PROMPT", "0", TRUE);

    /* Git would take a project that has no repository for a bare one, if the run made it so. */
    g_autoptr(HostGit) git =
        host_git_new(plan->git ? plan->git->top : plan->workspace->check_dir, error);
    if (!git || !check_commands(plan, git, error))
        return NULL;
    if (plan->git)
        git->program.environment =
            g_environ_setenv(git->program.environment, "GIT_DIR", plan->git->git_dir, TRUE);
    return g_steal_pointer(&git);
}

GBytes *broker_read_input(size_t limit, GError **error)
{
    g_autoptr(GString) text = g_string_new(NULL);
    char chunk[64 * 1024];
    ssize_t size;

    while (text->len <= limit && (size = read(STDIN_FILENO, chunk, sizeof chunk)) > 0)
        g_string_append_len(text, chunk, size);
    if (text->len <= limit)
        return g_string_free_to_bytes(g_steal_pointer(&text));
    text_fail(error, "read the request: its input is larger than %zu KiB", limit / 1024);
    return NULL;
}

int broker_run(const Program *program, const char *const *arguments, GBytes *input, GBytes **output,
               GError **error)
{
    static char root[] = "/";
    const Program at_root = {program->path, root, program->environment};
    g_autoptr(GBytes) complaints = NULL;
    int status = program_run(&at_root, arguments, input, output, &complaints, error);

    if (status >= 0) {
        g_autofree char *text = git_text_without_logins(g_bytes_get_data(complaints, NULL) ?: "");

        file_send(STDERR_FILENO, text, strlen(text));
    }
    return status;
}

/* Requests come at a limited rate, so these records need none of the journal's limits. */
bool broker_log_done(const Asker *asker, const char *op, const char *subject, const char *detail,
                     GError **error)
{
    g_autoptr(GString) record = g_string_new(NULL);
    g_autofree char *short_subject = g_strndup(subject, LOGGED_LIMIT);

    record_add(record, RECORD_BROKERED, "usss", (guint64)time(NULL), op, short_subject, detail);
    return record_write(asker->journal_fd, record) ||
           text_fail_errno(error, "write to the run's log");
}

void broker_log_refusal(const Asker *asker, const char *op, const char *subject, RuleVerb verb,
                        const char *why)
{
    g_autoptr(GString) record = g_string_new(NULL);
    g_autofree char *short_subject = g_strndup(subject, LOGGED_LIMIT);
    g_autofree char *short_why = g_strndup(why, LOGGED_LIMIT);

    record_add(record, RECORD_REFUSAL, "uusssss", (guint64)time(NULL), (guint64)1, op,
               short_subject, rule_verb_name(verb), NULL, short_why);
    record_write(asker->journal_fd, record);
}
