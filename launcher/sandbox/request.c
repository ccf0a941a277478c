#include "launcher/sandbox/request.h"

#include <limits.h>
#include <string.h>

#include "policy/base/text.h"

void request_clear(Request *request)
{
    g_free(request->directory);
    g_strfreev(request->environment);
    g_strfreev(request->words);
}

static void add_word(GString *packet, const char *word)
{
    g_string_append_len(packet, word, (gssize)strlen(word) + 1);
}

static bool is_variable(const char *word)
{
    return *word != '=' && strchr(word, '=');
}

GString *request_encode(const Request *request)
{
    GString *packet = g_string_new(NULL);

    add_word(packet, REQUEST_PROTOCOL);
    add_word(packet, request->merged ? "merged" : "apart");
    add_word(packet, request->directory);
    for (char **entry = request->environment; entry && *entry; entry++)
        if (is_variable(*entry))
            add_word(packet, *entry);
    add_word(packet, "");
    for (char **word = request->words; *word; word++)
        add_word(packet, *word);
    return packet;
}

static bool is_plain_directory(const char *path)
{
    g_autofree char *plain = g_canonicalize_filename(path, "/");

    return strlen(path) < PATH_MAX && strcmp(path, plain) == 0 && path[1] != '/';
}

/* `words` ends with NULL, and starts after the protocol's name. */
static bool take_words(char **words, Request *request)
{
    g_autoptr(GStrvBuilder) environment = g_strv_builder_new();

    if (!words[0] || !words[1] || !is_plain_directory(words[1]))
        return false;
    request->merged = strcmp(words[0], "merged") == 0;
    if (!request->merged && strcmp(words[0], "apart") != 0)
        return false;
    request->directory = g_strdup(words[1]);
    for (words += 2; *words && is_variable(*words); words++)
        g_strv_builder_add(environment, *words);
    request->environment = g_strv_builder_end(environment);
    if (!words[0] || *words[0] || !words[1])
        return false;
    request->words = g_strdupv(words + 1);
    return true;
}

bool request_parse(const char *data, size_t size, Request *request, GError **error)
{
    g_autoptr(GPtrArray) words = g_ptr_array_new();

    *request = (Request){0};
    if (size > REQUEST_SIZE_LIMIT)
        return text_fail(error, "read the request: it is larger than %zu KiB",
                         REQUEST_SIZE_LIMIT / 1024);
    if (size < sizeof REQUEST_PROTOCOL ||
        memcmp(data, REQUEST_PROTOCOL, sizeof REQUEST_PROTOCOL) != 0)
        return text_fail(error, "read the request: another version of wsfs started this sandbox");
    if (data[size - 1] != '\0')
        return text_fail(error, "read the request: it is cut short");

    for (size_t at = sizeof REQUEST_PROTOCOL; at < size; at += strlen(data + at) + 1)
        g_ptr_array_add(words, (char *)data + at);
    if (words->len > REQUEST_WORD_LIMIT)
        return text_fail(error, "read the request: it has more than %u words", REQUEST_WORD_LIMIT);
    g_ptr_array_add(words, NULL);
    return take_words((char **)words->pdata, request) ||
           text_fail(error, "read the request: it is malformed");
}
