#include "policy/base/text.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>

bool text_fail(GError **error, const char *format, ...)
{
    va_list args;

    va_start(args, format);
    g_autofree char *message = g_strdup_vprintf(format, args);
    va_end(args);
    g_set_error_literal(error, WSFS_ERROR, 0, message);
    return false;
}

bool text_fail_errno(GError **error, const char *format, ...)
{
    int cause = errno;
    va_list args;

    va_start(args, format);
    g_autofree char *message = g_strdup_vprintf(format, args);
    va_end(args);
    g_set_error(error, WSFS_ERROR, cause, "%s: %s", message, strerror(cause));
    return false;
}

static bool is_safe_to_show(gunichar c)
{
    GUnicodeType type = g_unichar_type(c);

    return type != G_UNICODE_CONTROL && type != G_UNICODE_FORMAT &&
           type != G_UNICODE_LINE_SEPARATOR && type != G_UNICODE_PARAGRAPH_SEPARATOR;
}

char *text_escape(const char *raw)
{
    GString *text = g_string_new(NULL);

    while (*raw) {
        gunichar c = g_utf8_get_char_validated(raw, -1);

        if (!g_unichar_validate(c) || !is_safe_to_show(c)) {
            g_string_append_printf(text, "\\x%02x", (unsigned char)*raw++);
            continue;
        }
        if (c == '\\')
            g_string_append_c(text, '\\');
        g_string_append_unichar(text, c);
        raw = g_utf8_next_char(raw);
    }
    return g_string_free(text, FALSE);
}

char *text_option(const char *option, const char *value)
{
    static const char plain[] = G_CSET_a_2_z G_CSET_A_2_Z G_CSET_DIGITS "/._-+=:,@";
    g_autofree char *quoted = value[strspn(value, plain)] ? g_shell_quote(value) : NULL;

    return g_strdup_printf("--%s %s", option, quoted ? quoted : value);
}

void text_warn(const char *format, ...)
{
    va_list args;

    va_start(args, format);
    g_autofree char *message = g_strdup_vprintf(format, args);
    va_end(args);
    g_autofree char *text = text_escape(message);
    fprintf(stderr, "wsfs: %s\n", text);
}

const char *path_below(const char *path, const char *dir)
{
    size_t length = strcmp(dir, "/") == 0 ? 0 : strlen(dir);

    if (strncmp(path, dir, length) != 0)
        return NULL;
    if (path[length] == '\0')
        return path + length;
    return path[length] == '/' ? path + length + 1 : NULL;
}
