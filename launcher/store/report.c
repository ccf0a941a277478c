#include "launcher/store/report.h"

#include <stdio.h>
#include <time.h>

#include "policy/base/text.h"

#define COMMAND_WIDTH 60U

Options *report_options(const OptionsSpec *spec, guint count, int argc, char **argv, GError **error)
{
    g_autoptr(Options) options = options_parse(spec, argc, argv, error);
    guint given = options ? g_strv_length(options->arguments) : count;

    if (given == count)
        return g_steal_pointer(&options);
    if (given > count)
        text_fail(error, "%s: unexpected argument '%s'; see 'wsfs %s --help'", spec->name,
                  options->arguments[count], spec->name);
    else
        text_fail(error, "%s: %s is missing; see 'wsfs %s --help'", spec->name, spec->arguments,
                  spec->name);
    return NULL;
}

Options *report_history_options(const char *name, const char *summary, const GOptionEntry *extra,
                                int argc, char **argv, GError **error)
{
    const OptionsSpec spec = {
        .name = name,
        .summary = summary,
        .takes_workspace = true,
        .takes_json = true,
        .extra = extra,
    };

    return report_options(&spec, 0, argc, argv, error);
}

void report_line(const char *format, ...)
{
    va_list args;

    va_start(args, format);
    g_autofree char *raw = g_strdup_vprintf(format, args);
    va_end(args);
    g_autofree char *text = text_escape(raw);
    puts(text);
}

const char *report_path(const char *path, const char *project)
{
    const char *relative = path_below(path, project);

    if (!relative)
        return path;
    return *relative ? relative : ".";
}

GString *report_refused(const HistoryRefusal *refusal, const char *project)
{
    GString *text = g_string_new(NULL);

    if (*refusal->from)
        g_string_printf(text, "%s -> ", report_path(refusal->from, project));
    return g_string_append(text, report_path(refusal->subject, project));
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

int report_finish(GError **error)
{
    if (fflush(stdout) == 0 && !ferror(stdout))
        return 0;
    text_fail_errno(error, "write the report");
    return -1;
}
