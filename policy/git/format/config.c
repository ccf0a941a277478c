#include "policy/git/format/config.h"

#include <string.h>

/* Git repeats the section in every key, so a long one would multiply a file's size. */
#define MAX_KEY_BYTES ((size_t)32 * 1024 * 1024)

typedef struct {
    const char *data;
    size_t size;
    size_t at;
    size_t last; /* where the character just read starts */
    bool ended;
} Reader;

/* As in git, CRLF reads as a newline, and so does the end of the file. */
static char next(Reader *reader)
{
    reader->last = reader->at;
    if (reader->at == reader->size) {
        reader->ended = true;
        return '\n';
    }
    char c = reader->data[reader->at++];
    if (c == '\r' && reader->at < reader->size && reader->data[reader->at] == '\n')
        return reader->data[reader->at++];
    return c;
}

/* Git's own isspace() leaves out the form feed and the vertical tab. */
static bool is_blank(char c)
{
    return c == ' ' || c == '\t' || c == '\r';
}

static bool is_name_char(char c)
{
    return g_ascii_isalnum(c) || c == '-';
}

static void skip_line(Reader *reader)
{
    while (next(reader) != '\n')
        continue;
}

static bool read_subsection(Reader *reader, GString *section)
{
    char c = next(reader);

    while (is_blank(c))
        c = next(reader);
    if (c != '"')
        return false;
    g_string_append_c(section, '.');
    while ((c = next(reader)) != '"') {
        if (c == '\\')
            c = next(reader);
        if (c == '\n' || c == '\0')
            return false;
        g_string_append_c(section, c);
    }
    return next(reader) == ']';
}

static bool read_header(Reader *reader, GString *section)
{
    char c = next(reader);

    g_string_truncate(section, 0);
    for (; is_name_char(c) || c == '.'; c = next(reader))
        g_string_append_c(section, g_ascii_tolower(c));
    return section->len > 0 && (c == ']' || (is_blank(c) && read_subsection(reader, section)));
}

static bool read_escape(Reader *reader, GString *value)
{
    static const char written[] = "tbn\\\"";
    static const char meant[] = "\t\b\n\\\"";
    char c = next(reader);
    const char *known = c ? strchr(written, c) : NULL;

    if (known)
        g_string_append_c(value, meant[known - written]);
    return known || c == '\n';
}

/* Blanks within an unquoted value are kept. Git before 2.45 makes a space of each. */
static bool read_value(Reader *reader, GString *value)
{
    bool quoted = false;
    size_t kept = 0;

    for (char c = next(reader); c != '\n'; c = next(reader)) {
        if (!quoted && (c == '#' || c == ';')) {
            skip_line(reader);
            break;
        }
        if (!quoted && is_blank(c)) {
            if (value->len > 0)
                g_string_append_c(value, c);
            continue;
        }
        if (c == '\0' || (c == '\\' && !read_escape(reader, value)))
            return false;
        if (c == '"')
            quoted = !quoted;
        else if (c != '\\')
            g_string_append_c(value, c);
        kept = value->len;
    }
    g_string_truncate(value, kept);
    return !quoted;
}

static bool read_setting(Reader *reader, char c, const GString *section, GArray *settings)
{
    GitSetting setting = {.start = reader->last};
    g_autoptr(GString) key = g_string_append_c(g_string_new(section->str), '.');
    g_autoptr(GString) value = g_string_new(NULL);

    if (section->len == 0 || !g_ascii_isalpha(c) || section->len * settings->len > MAX_KEY_BYTES)
        return false;
    for (; is_name_char(c); c = next(reader))
        g_string_append_c(key, g_ascii_tolower(c));
    while (c == ' ' || c == '\t')
        c = next(reader);
    if (c != '\n' && (c != '=' || !read_value(reader, value)))
        return false;
    setting.key = g_strdup(key->str);
    setting.value = c == '=' ? g_strdup(value->str) : NULL;
    setting.end = reader->last;
    g_array_append_val(settings, setting);
    return true;
}

static void setting_clear(void *data)
{
    GitSetting *setting = data;

    g_free(setting->key);
    g_free(setting->value);
}

GitConfig *git_config_parse(GBytes *content)
{
    static const char byte_order_mark[] = "\xef\xbb\xbf";
    GitConfig *config = g_new0(GitConfig, 1);
    g_autoptr(GString) section = g_string_new(NULL);
    Reader reader = {0};

    config->settings = g_array_new(FALSE, FALSE, sizeof(GitSetting));
    g_array_set_clear_func(config->settings, setting_clear);
    config->valid = true;
    if (content)
        reader.data = g_bytes_get_data(content, &reader.size);
    if (reader.size >= 3 && memcmp(reader.data, byte_order_mark, 3) == 0)
        reader.at = 3;

    while (config->valid && !reader.ended) {
        char c = next(&reader);

        config->stop = reader.last;
        if (c == '#' || c == ';')
            skip_line(&reader);
        else if (c == '[')
            config->valid = read_header(&reader, section);
        else if (c != '\n' && !is_blank(c))
            config->valid = read_setting(&reader, c, section, config->settings);
    }
    return config;
}

void git_config_free(GitConfig *config)
{
    if (config)
        g_array_unref(config->settings);
    g_free(config);
}

const GitSetting *git_config_find(const GitConfig *config, const char *key)
{
    for (unsigned i = config->settings->len; i-- > 0;)
        if (g_str_equal(git_config_at(config, i)->key, key))
            return git_config_at(config, i);
    return NULL;
}

bool git_key_matches(const char *key, const char *pattern)
{
    const char *star = strchr(pattern, '*');

    if (!star)
        return g_str_equal(key, pattern);
    return strlen(key) >= strlen(pattern) - 1 &&
           strncmp(key, pattern, (size_t)(star - pattern)) == 0 && g_str_has_suffix(key, star + 1);
}

char *git_key_subsection(const char *key)
{
    const char *first = strchr(key, '.');
    const char *last = strrchr(key, '.');

    return first == last ? NULL : g_strndup(first + 1, (size_t)(last - first - 1));
}

bool git_setting_is_include(const GitSetting *setting)
{
    return g_str_equal(setting->key, "include.path") ||
           git_key_matches(setting->key, "includeif.*.path");
}
