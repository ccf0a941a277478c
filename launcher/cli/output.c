#include "launcher/cli/output.h"

#include <stdio.h>

#include "policy/base/text.h"

#define REPORT_VERSION 1

json_object *output_report(void)
{
    json_object *report = json_object_new_object();

    json_object_object_add(report, "version", json_object_new_int(REPORT_VERSION));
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
    json_object_object_add(object, key, output_text(raw));
}

void output_print(json_object *report)
{
    puts(json_object_to_json_string_ext(report,
                                        JSON_C_TO_STRING_PLAIN | JSON_C_TO_STRING_NOSLASHESCAPE));
    fflush(stdout);
    json_object_put(report);
}
