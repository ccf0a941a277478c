#include "launcher/common/output.h"

#include <poll.h>
#include <stdio.h>
#include <time.h>
#include <unistd.h>

#include "policy/base/text.h"

#define REPORT_VERSION 1
#define PAUSE_MILLISECONDS 200

json_object *output_report(void)
{
    json_object *report = json_object_new_object();

    output_add_number(report, "version", REPORT_VERSION);
    return report;
}

json_object *output_text(const char *raw)
{
    if (!raw)
        return NULL;
    g_autofree char *text = text_escape(raw);
    return json_object_new_string(text);
}

void output_add_text(json_object *object, const char *key, const char *raw)
{
    output_add(object, key, output_text(raw));
}

void output_print(json_object *report)
{
    puts(json_object_to_json_string_ext(report,
                                        JSON_C_TO_STRING_PLAIN | JSON_C_TO_STRING_NOSLASHESCAPE));
    fflush(stdout);
    json_object_put(report);
}

json_object *output_add(json_object *object, const char *key, json_object *value)
{
    json_object_object_add(object, key, value);
    return value;
}

json_object *output_append_object(json_object *array)
{
    json_object *object = json_object_new_object();

    json_object_array_add(array, object);
    return object;
}

void output_add_number(json_object *object, const char *key, gint64 number)
{
    output_add(object, key, json_object_new_int64(number));
}

json_object *output_strings(const GPtrArray *strings)
{
    json_object *array = json_object_new_array();

    for (guint i = 0; i < strings->len; i++)
        json_object_array_add(array, output_text(strings->pdata[i]));
    return array;
}

void output_line(const char *format, ...)
{
    va_list args;

    va_start(args, format);
    g_autofree char *raw = g_strdup_vprintf(format, args);
    va_end(args);
    g_autofree char *text = text_escape(raw);
    puts(text);
}

bool output_has_colour(void)
{
    return !*(g_getenv("NO_COLOR") ?: "") && !g_str_equal(g_getenv("TERM") ?: "dumb", "dumb") &&
           isatty(STDOUT_FILENO);
}

void output_word(Colour colour, const char *raw)
{
    g_autofree char *text = text_escape(raw);

    if (output_has_colour())
        printf("\033[%um%s\033[m", colour, text);
    else
        fputs(text, stdout);
}

bool output_confirm(const char *question)
{
    char answer[8] = "";

    /* Even with the output in a pager: whoever reads it there has yet to decide. */
    if (!isatty(STDIN_FILENO))
        return true;
    fflush(stdout);
    fprintf(stderr, "%s [y/N] ", question);
    return fgets(answer, sizeof answer, stdin) && g_ascii_tolower(*answer) == 'y';
}

bool output_pause(void)
{
    struct pollfd out = {.fd = STDOUT_FILENO};

    return poll(&out, 1, PAUSE_MILLISECONDS) <= 0;
}

char *output_time(gint64 time)
{
    struct tm local;
    char text[64] = "?";

    if (localtime_r(&(time_t){time}, &local))
        strftime(text, sizeof text, "%Y-%m-%d %H:%M", &local);
    return g_strdup(text);
}

void output_path(const char *path)
{
    g_autofree char *text = text_escape(path);

    puts(isatty(STDOUT_FILENO) ? text : path);
    fflush(stdout);
}

void output_workspace(const Workspace *workspace, bool as_json)
{
    if (as_json) {
        json_object *report = output_report();

        output_add_text(report, "name", workspace->name);
        output_add_text(report, "project", workspace->project);
        output_add_text(report, "link", workspace->link);
        output_print(report);
    } else {
        output_path(workspace->link);
    }
}

char *output_advice(const Workspace *workspace, const char *remedy)
{
    if (g_regex_match_simple("^--(ro|rw|allow-host|forward|no-undo) ", remedy, G_REGEX_RAW, 0))
        return g_strdup_printf("allow it on the host with: wsfs allow -w %s %s", workspace->name,
                               remedy);
    return g_strconcat("allow it with ", remedy, NULL);
}

const char *output_type_name(mode_t mode)
{
    if (S_ISDIR(mode))
        return "directory";
    if (S_ISLNK(mode))
        return "symlink";
    return S_ISREG(mode) || mode == 0 ? "file" : "other";
}
