#include "policy/git/format/reflog.h"

#include <string.h>

#include "policy/git/format/pointer.h"
#include "policy/git/format/refs.h"

GPtrArray *git_reflog_parse(GBytes *content)
{
    g_autoptr(GPtrArray) entries = g_ptr_array_new_with_free_func(g_free);
    g_autoptr(GString) text = git_text_of(content);
    const char *last = text->str + text->len;
    size_t digits = 0;

    for (char *line = text->str, *end; (end = memchr(line, '\n', last - line)); line = end + 1) {
        if (entries->len == 0)
            digits = strcspn(line, " \n");
        if (!git_starts_with_id(line, digits) || line[digits] != ' ')
            continue;
        line += digits + 1;
        if (git_starts_with_id(line, digits) && line[digits] == ' ')
            g_ptr_array_add(entries, g_strndup(line, end - line));
    }
    return g_steal_pointer(&entries);
}

GBytes *git_reflog_format(const GPtrArray *entries)
{
    GString *text = g_string_new(NULL);

    for (unsigned i = 0; i < entries->len; i++) {
        const char *entry = entries->pdata[i];
        int digits = (int)strcspn(entry, " ");

        if (i == 0)
            g_string_append_printf(text, "%0*d %s\n", digits, 0, entry);
        else
            g_string_append_printf(text, "%.*s %s\n", digits, (char *)entries->pdata[i - 1], entry);
    }
    return g_string_free_to_bytes(text);
}
