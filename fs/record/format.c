#include "fs/record/format.h"

#include <errno.h>
#include <string.h>
#include <unistd.h>

static const char special[] = RECORD_SPECIAL, spelled[] = RECORD_SPELLED;

static void add_text(GString *out, const char *text)
{
    while (text && *text) {
        size_t plain = strcspn(text, special);

        g_string_append_len(out, text, (gssize)plain);
        text += plain;
        if (*text) {
            g_string_append_c(out, '\\');
            g_string_append_c(out, spelled[strchr(special, *text++) - special]);
        }
    }
}

/* By hand, because printf would cost more than all the rest of a record. */
static void add_number(GString *out, guint64 value, unsigned base)
{
    char digits[24];
    size_t start = sizeof digits;

    do
        digits[--start] = (char)('0' + value % base);
    while ((value /= base) > 0);
    g_string_append_len(out, digits + start, (gssize)(sizeof digits - start));
}

void record_add(GString *out, char kind, const char *types, ...)
{
    va_list fields;

    g_string_append_c(out, RECORD_START);
    g_string_append_c(out, kind);
    va_start(fields, types);
    for (; *types; types++) {
        g_string_append_c(out, '\t');
        if (*types == 's')
            add_text(out, va_arg(fields, const char *));
        else if (*types == 'o')
            add_number(out, va_arg(fields, mode_t), 8);
        else
            add_number(out, va_arg(fields, guint64), 10);
    }
    va_end(fields);
    g_string_append_c(out, '\n');
}

bool record_write(int fd, const GString *records)
{
    ssize_t written = TEMP_FAILURE_RETRY(write(fd, records->str, records->len));

    if (written >= 0 && (size_t)written < records->len)
        errno = ENOSPC;
    return written == (ssize_t)records->len;
}
