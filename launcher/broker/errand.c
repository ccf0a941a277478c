#include "launcher/broker/errand.h"

#include <string.h>

#include "fs/record/format.h"
#include "launcher/plan/git_access.h"
#include "policy/base/file.h"
#include "policy/base/text.h"

#define LOGGED_LIMIT 300

/* Git would take a project that has no repository for a bare one, once the run has made it so. */
static const char *home_of_git(const Plan *plan)
{
    return plan->git ? plan->git->top : plan->workspace->check_dir;
}

HostGit *errand_begin(const Asker *asker, GError **error)
{
    g_auto(GStrv) entries = g_strsplit(g_getenv("PATH") ?: "", ":", -1);
    g_autoptr(GString) kept = g_string_new(NULL);

    if (!git_access_check_settings(asker->plan, error))
        return NULL;
    for (char **entry = entries; *entry; entry++)
        if (**entry == '/' && !git_access_is_in_reach(asker->plan, "/", *entry))
            g_string_append_printf(kept, "%s%s", kept->len ? ":" : "", *entry);
    g_setenv("PATH", kept->len ? kept->str : "/usr/bin:/bin", TRUE);
    g_setenv("GIT_TERMINAL_PROMPT", "0", TRUE);
    return host_git_new(home_of_git(asker->plan), error);
}

GBytes *errand_read(size_t limit, GError **error)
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

int errand_run(const Asker *asker, const HostGit *git, const char *const *words, GBytes *input,
               GBytes **output, GError **error)
{
    static char root[] = "/";
    g_autoptr(GStrvBuilder) builder = g_strv_builder_new();
    g_autoptr(GBytes) complaints = NULL;
    Program program = git ? git->program : (Program){.path = (char *)*words++};

    program.dir = root;
    if (git && asker->plan->git)
        g_strv_builder_add_many(builder, "--git-dir", asker->plan->git->git_dir, NULL);
    g_strv_builder_addv(builder, (const char **)words);

    g_auto(GStrv) arguments = g_strv_builder_end(builder);
    int status =
        program_run(&program, (const char *const *)arguments, input, output, &complaints, error);
    if (status >= 0)
        file_send(STDERR_FILENO, g_bytes_get_data(complaints, NULL), g_bytes_get_size(complaints));
    return status;
}

/* Requests come at a limited rate, so these need none of the journal's limits. */
static bool write_record(const Asker *asker, const char *op, const char *subject, const char *rule,
                         const char *detail)
{
    g_autoptr(GString) record = g_string_new(NULL);
    g_autofree char *short_subject = g_strndup(subject, LOGGED_LIMIT);
    g_autofree char *short_detail = g_strndup(detail, LOGGED_LIMIT);

    record_add(record, RECORD_REFUSAL, "uusssss", (guint64)time(NULL), (guint64)1, op,
               short_subject, rule, NULL, short_detail);
    return record_write(asker->journal_fd, record);
}

bool errand_log(const Asker *asker, const char *op, const char *subject, const char *detail,
                GError **error)
{
    return write_record(asker, op, subject, RECORD_GRANTED, detail) ||
           text_fail_errno(error, "write to the run's log");
}

void errand_log_refusal(const Asker *asker, const char *op, const char *subject, RuleVerb verb,
                        const char *detail)
{
    write_record(asker, op, subject, rule_verb_name(verb), detail);
}
