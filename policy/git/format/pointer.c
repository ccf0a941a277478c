#include "policy/git/format/pointer.h"

#include <string.h>

GString *git_text_of(GBytes *content)
{
    size_t size = 0;
    const char *data = content ? g_bytes_get_data(content, &size) : NULL;

    return g_string_new_len(size ? data : "", (gssize)size);
}

char *git_pointer_parse(GBytes *content, const char *prefix)
{
    size_t size = 0;
    const char *data = content ? g_bytes_get_data(content, &size) : NULL;
    size_t skip = strlen(prefix);

    while (size > 0 && (data[size - 1] == '\n' || data[size - 1] == '\r'))
        size--;
    if (size <= skip || size > GIT_POINTER_LIMIT)
        return NULL;
    if (memcmp(data, prefix, skip) != 0 || memchr(data, '\0', size))
        return NULL;
    return g_strndup(data + skip, size - skip);
}

GStrv git_alternates_parse(GBytes *content)
{
    g_autoptr(GString) text = git_text_of(content);
    g_auto(GStrv) lines = g_strsplit(text->str, "\n", -1);
    g_autoptr(GStrvBuilder) paths = g_strv_builder_new();

    for (char **line = lines; *line; line++) {
        size_t length = strlen(*line);

        if (length > 2 && **line == '"' && (*line)[length - 1] == '"') {
            (*line)[length - 1] = '\0';
            g_autofree char *unquoted = g_strcompress(*line + 1);
            g_strv_builder_add(paths, unquoted);
        } else if (length > 0 && **line != '#') {
            g_strv_builder_add(paths, *line);
        }
    }
    return g_strv_builder_end(paths);
}

GBytes *git_pointer_format(const char *prefix, const char *path)
{
    char *line = g_strconcat(prefix, path, "\n", NULL);

    return g_bytes_new_take(line, strlen(line));
}
