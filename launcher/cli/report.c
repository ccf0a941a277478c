#include "launcher/cli/report.h"

#define COMMAND_WIDTH 60U

static char *brief_command(const GPtrArray *words)
{
    GString *command = g_string_new(NULL);

    for (guint i = 0; i < words->len; i++)
        g_string_append_printf(command, "%s%s", i > 0 ? " " : "", (const char *)words->pdata[i]);
    if (command->len > COMMAND_WIDTH) {
        const char *cut = g_utf8_find_prev_char(command->str, command->str + COMMAND_WIDTH);

        g_string_truncate(command, cut ? (gsize)(cut - command->str) : 0);
        g_string_append(command, "...");
    }
    return g_strdelimit(g_string_free(command, FALSE), "\t\n", ' ');
}

void report_run(const HistoryRun *run)
{
    g_autofree char *time = output_time(run->started);
    g_autofree char *command = brief_command(run->command);
    g_autofree char *outcome = run->status >= 0 ? g_strdup_printf("exit %d", run->status)
                                                : g_strdup(run->live ? "running" : "killed");

    output_line("Run %u, %s, %s: %s", run->number, time, outcome, command);
}

json_object *report_run_json(const HistoryRun *run)
{
    json_object *object = json_object_new_object();

    output_add_number(object, "run", run->number);
    output_add(object, "command", output_strings(run->command));
    output_add_number(object, "started", run->started);
    output_add(object, "running", json_object_new_boolean(run->live && run->status < 0));
    output_add(object, "status", run->status < 0 ? NULL : json_object_new_int(run->status));
    return object;
}
