#include "fs/record/parse.h"

#include <string.h>

static const char special[] = RECORD_SPECIAL, spelled[] = RECORD_SPELLED;

static char *decode(char *field)
{
    char *out = field;

    for (const char *in = field; *in; in++) {
        const char *escape = in[0] == '\\' && in[1] ? strchr(spelled, in[1]) : NULL;

        if (escape) {
            *out++ = special[escape - spelled];
            in++;
        } else {
            *out++ = *in;
        }
    }
    *out = '\0';
    return field;
}

void record_parse(char **at, char *end, Record *record)
{
    char *start = *at;
    char *stop = start + 1;

    while (stop < end && *stop != '\n' && *stop != RECORD_START && *stop != '\0')
        stop++;
    bool whole = *start == RECORD_START && stop < end && *stop == '\n' && stop > start + 2 &&
                 start[2] == '\t';
    char *rest = whole ? start + 3 : NULL;

    if (whole) {
        *stop = '\0';
        *at = stop + 1;
    } else {
        char *next = memchr(stop, RECORD_START, (size_t)(end - stop));
        *at = next ? next : end;
    }
    record->kind = (char)(whole ? start[1] : RECORD_TORN);
    for (size_t i = 0; i < RECORD_FIELDS; i++)
        record->fields[i] = rest ? decode(strsep(&rest, "\t")) : "";
}
