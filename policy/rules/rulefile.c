/* Reading rule files. */
#include <stdio.h>
#include <string.h>

#include "policy/base/text.h"
#include "policy/rules/rule.h"

#define UTF8_MARK "\ufeff"
#define NO_BREAK_SPACE "\u00a0"

/* Without the mark of UTF-16 a file is taken byte for byte, because paths may hold any bytes. */
static char *decode(const char *bytes, size_t size)
{
    bool is_utf16 = size >= 2 && (!memcmp(bytes, "\xff\xfe", 2) || !memcmp(bytes, "\xfe\xff", 2));
    g_autofree char *text =
        is_utf16 ? g_convert(bytes, (gssize)size, "UTF-8", "UTF-16", NULL, &size, NULL)
                 : g_strndup(bytes ?: "", size);

    return text && strlen(text) == size ? g_steal_pointer(&text) : NULL;
}

/* Words and values. */

/* The length of the blank at `text`, or 0. Taken for part of a name, one would void a `hide`. */
static size_t blank_length(const char *text)
{
    if (g_ascii_isspace(*text))
        return 1;
    if (strncmp(text, NO_BREAK_SPACE, 2) == 0)
        return 2;
    return strncmp(text, UTF8_MARK, 3) == 0 ? 3 : 0;
}

static const char *skip_blanks(const char *text)
{
    while (blank_length(text))
        text += blank_length(text);
    return text;
}

static bool is_finished(const char *text)
{
    text = skip_blanks(text);
    return *text == '\0' || *text == '#';
}

/* Up to a comment, without the blanks before it. A backslash keeps a space or a #. */
static char *plain_value(const char *text)
{
    char *value = g_malloc(strlen(text) + 1), *end = value;

    while (*text) {
        const char *word = skip_blanks(text);

        if (word != text && is_finished(word))
            break;
        while (text < word)
            *end++ = *text++;
        if (word[0] == '\\' && (word[1] == ' ' || word[1] == '#'))
            word++;
        else if (word[0] == '\\' && word[1] == '\\')
            *end++ = *word++;
        *end++ = *word;
        text = word + 1;
    }
    *end = '\0';
    return value;
}

static char *read_value(const char *text, const char *origin, GError **error)
{
    text = skip_blanks(text);
    if (is_finished(text))
        return g_strdup("");
    if (g_str_has_prefix(text, "\u201c") || g_str_has_prefix(text, "\u2018")) {
        text_fail(error, "%s: the quotes are typographic; write \" or leave them out", origin);
        return NULL;
    }
    if (*text != '"' && *text != '\'')
        return plain_value(text);

    const char *end = strchr(text + 1, *text);
    if (!end || !is_finished(end + 1)) {
        text_fail(error, "%s: the quotes do not enclose the whole value; write one rule a line",
                  origin);
        return NULL;
    }
    return g_strndup(text + 1, end - text - 1);
}

/* Lines. */

static bool fail_unknown(const char *word, bool alone, const char *origin, GError **error)
{
    g_autoptr(GString) verbs = g_string_new(NULL);

    for (RuleVerb verb = RULE_RO; verb < RULE_GUARD; verb++)
        g_string_append_printf(verbs, "%s%s", verbs->len ? ", " : "", rule_verb_name(verb));
    return text_fail(error, "%s: unknown rule \"%.40s\"; %sthe rules are %s", origin, word,
                     alone ? "if it is a pattern, put ro, rw or hide before it; " : "", verbs->str);
}

/* Finds the verb, and moves *line to the value. */
static bool read_verb(const char **line, RuleVerb *verb, const char *origin, GError **error)
{
    const char *start = *line;
    const char *path = start + (*start == '"' || *start == '\'');
    const char *end = start;

    *verb = RULE_RW;
    if (*path == '/' || *path == '~' || *path == '$')
        return true;
    while (*end && !blank_length(end))
        end++;
    *line = end;

    g_autofree char *word = g_strndup(start, end - start);
    for (*verb = RULE_RO; *verb < RULE_GUARD; (*verb)++)
        if (g_ascii_strcasecmp(word, rule_verb_name(*verb)) == 0)
            return true;
    return fail_unknown(word, is_finished(end), origin, error);
}

/* What a file may not say although an option may, or what would silently match nothing. */
static bool check_path_line(const char *value, bool bare, const char *origin, GError **error)
{
    RuleAnchor anchor = rule_anchor(value);

    if (anchor == ANCHOR_CWD)
        return text_fail(error,
                         "%s: %.200s: a rule file has no directory for .. to start from; write "
                         "an absolute or ~/ path",
                         origin, value);
    if (bare && anchor == ANCHOR_WORKSPACE && !g_str_has_prefix(value, "${"))
        return text_fail(error,
                         "%s: %.200s: ~USER and a bare $NAME are not expanded; write ~/PATH, "
                         "${NAME} or an absolute path",
                         origin, value);
    if (g_str_has_prefix(value, "= ") || g_str_has_prefix(value, ": "))
        return text_fail(error, "%s: leave out the \"%c\" between the rule and its value", origin,
                         *value);
    return true;
}

static Rule *parse_line(const char *line, const char *origin, GError **error)
{
    const char *rest = line;
    RuleVerb verb;

    if (!read_verb(&rest, &verb, origin, error))
        return NULL;

    g_autofree char *value = read_value(rest, origin, error);
    if (!value)
        return NULL;
    if (rule_verb_takes_path(verb) && !check_path_line(value, rest == line, origin, error))
        return NULL;
    if (verb == RULE_HIDE && !g_utf8_validate(value, -1, NULL)) {
        text_fail(error,
                  "%s: hide %.200s: it is not UTF-8, so it would miss its file; save the rules as "
                  "UTF-8, or write ? for such a byte",
                  origin, value);
        return NULL;
    }
    if (verb == RULE_NET || verb == RULE_START || verb == RULE_NO_GUARD)
        for (char *c = value; *c; c++)
            *c = g_ascii_tolower(*c);
    return rule_new(verb, value, origin, error);
}

/* Cuts the next line out of *text. LF, CRLF and a lone CR all end one. */
static const char *take_line(char **text)
{
    char *line = *text;
    char *end = line + strcspn(line, "\r\n");

    *text = end + (*end != '\0') + (end[0] == '\r' && end[1] == '\n');
    *end = '\0';
    return line;
}

static bool parse_text(const char *name, char *text, GPtrArray *rules, GError **error)
{
    unsigned count = 0;

    for (unsigned number = 1; *text; number++) {
        const char *line = take_line(&text);

        if (is_finished(line))
            continue;
        if (++count > RULE_COUNT_LIMIT)
            return text_fail(error, "%s:%u: more than %d rules; let a pattern stand for many paths",
                             name, number, RULE_COUNT_LIMIT);

        g_autofree char *origin = g_strdup_printf("%s:%u", name, number);
        Rule *rule = parse_line(skip_blanks(line), origin, error);
        if (!rule)
            return false;
        g_ptr_array_add(rules, rule);
    }
    return true;
}

bool rule_file_parse(const char *name, GBytes *content, GPtrArray *rules, GError **error)
{
    size_t size;
    const char *bytes = g_bytes_get_data(content, &size);

    if (size > RULE_FILE_LIMIT)
        return text_fail(error, "read rules %s: the file is larger than 1 MiB", name);

    g_autofree char *text = decode(bytes, size);
    if (!text)
        return text_fail(error,
                         "read rules %s: it is neither UTF-8 nor UTF-16 with a byte-order mark; "
                         "save it as UTF-8",
                         name);
    return parse_text(name, text, rules, error);
}

bool rule_file_read(const char *path, GPtrArray *rules, GError **error)
{
    /* It may be a pipe or endless, so its size is learnt by reading. */
    FILE *file = fopen(path, "re");
    g_autofree char *buffer = g_malloc(RULE_FILE_LIMIT + 1);
    size_t size = file ? fread(buffer, 1, RULE_FILE_LIMIT + 1, file) : 0;
    bool was_read = (file && !ferror(file)) || text_fail_errno(error, "read rules %s", path);

    if (file)
        fclose(file);
    g_autoptr(GBytes) content = g_bytes_new_static(buffer, size);
    return was_read && rule_file_parse(path, content, rules, error);
}
