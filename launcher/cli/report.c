#include "launcher/cli/report.h"

#include <stdio.h>
#include <time.h>

#include "policy/base/text.h"

#define COMMAND_WIDTH 60U

void report_line(const char *format, ...)
{
    va_list args;

    va_start(args, format);
    g_autofree char *raw = g_strdup_vprintf(format, args);
    va_end(args);
    g_autofree char *text = text_escape(raw);
    puts(text);
}

char *report_time(gint64 time)
{
    struct tm local;
    char text[64] = "?";

    if (localtime_r(&(time_t){time}, &local))
        strftime(text, sizeof text, "%Y-%m-%d %H:%M", &local);
    return g_strdup(text);
}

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
    g_autofree char *time = report_time(run->started);
    g_autofree char *command = brief_command(run->command);
    g_autofree char *outcome = run->status >= 0 ? g_strdup_printf("exit %d", run->status)
                                                : g_strdup(run->live ? "running" : "killed");

    report_line("Run %u, %s, %s: %s", run->number, time, outcome, command);
}

json_object *report_strings(const GPtrArray *strings)
{
    json_object *array = json_object_new_array();

    for (guint i = 0; i < strings->len; i++)
        json_object_array_add(array, output_text(strings->pdata[i]));
    return array;
}

json_object *report_run_json(const HistoryRun *run)
{
    json_object *object = json_object_new_object();

    json_object_object_add(object, "run", json_object_new_int64(run->number));
    json_object_object_add(object, "command", report_strings(run->command));
    json_object_object_add(object, "started", json_object_new_int64(run->started));
    json_object_object_add(object, "running",
                           json_object_new_boolean(run->live && run->status < 0));
    json_object_object_add(object, "status",
                           run->status < 0 ? NULL : json_object_new_int(run->status));
    return object;
}
