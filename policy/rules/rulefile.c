/* Reading rule files, in whatever way an editor saved them. */
#include <stdio.h>
#include <string.h>

#include "policy/base/text.h"
#include "policy/rules/rule.h"

#define UTF8_MARK "\xef\xbb\xbf"
#define NO_BREAK_SPACE "\xc2\xa0"
#define WORD_LIMIT 40

/* Encodings. Anything but UTF-16 is taken byte for byte, because paths may hold any bytes. */

static char *from_utf16(const char *bytes, size_t size, bool big_endian)
{
    size_t count = size / 2;
    g_autofree gunichar2 *units = g_new0(gunichar2, count + 1);

    for (size_t i = 0; i < count; i++) {
        memcpy(&units[i], bytes + 2 * i, 2);
        units[i] = (gunichar2)(big_endian ? GUINT16_FROM_BE(units[i]) : GUINT16_FROM_LE(units[i]));
        if (units[i] == 0)
            return NULL;
    }
    return size % 2 ? NULL : g_utf16_to_utf8(units, -1, NULL, NULL, NULL);
}

static char *decode(const char *bytes, size_t size)
{
    if (size == 0)
        return g_strdup("");
    /* Without a byte-order mark, the first character is ASCII and gives the order away. */
    if (size >= 2 && (memcmp(bytes, "\xff\xfe", 2) == 0 || bytes[1] == '\0'))
        return from_utf16(bytes, size, false);
    if (size >= 2 && (memcmp(bytes, "\xfe\xff", 2) == 0 || bytes[0] == '\0'))
        return from_utf16(bytes, size, true);
    return memchr(bytes, '\0', size) ? NULL : g_strndup(bytes, size);
}

/* Words and values. */

/* The length of the blank at `text`, or 0. Joined files have byte-order marks on later lines. */
static size_t blank_length(const char *text)
{
    if ((unsigned char)*text < 0x80)
        return g_ascii_isspace(*text) || *text == '\x1a';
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

/* Suggestions. */

/* Edits that turn one word into the other; swapping two neighbours counts as one. */
static size_t edit_distance(const char *a, const char *b)
{
    size_t rows = strlen(a);
    size_t columns = strlen(b);
    size_t cost[WORD_LIMIT + 1][WORD_LIMIT + 1] = {{0}};

    for (size_t i = 0; i <= rows; i++) {
        for (size_t j = 0; j <= columns; j++) {
            size_t best = i + j;

            if (i > 0 && j > 0) {
                best = MIN(cost[i - 1][j], cost[i][j - 1]) + 1;
                best = MIN(best, cost[i - 1][j - 1] + (a[i - 1] != b[j - 1]));
            }
            if (i > 1 && j > 1 && a[i - 1] == b[j - 2] && a[i - 2] == b[j - 1])
                best = MIN(best, cost[i - 2][j - 2] + 1);
            cost[i][j] = best;
        }
    }
    return cost[rows][columns];
}

static const char *nearest_verb(const char *word)
{
    static const struct {
        const char *word;
        RuleVerb verb;
    } other_words[] = {
        {"read", RULE_RO},         {"read-only", RULE_RO},  {"ro-bind", RULE_RO},
        {"write", RULE_RW},        {"read-write", RULE_RW}, {"writable", RULE_RW},
        {"bind", RULE_RW},         {"allow", RULE_RW},      {"deny", RULE_HIDE},
        {"hidden", RULE_HIDE},     {"ignore", RULE_HIDE},   {"exclude", RULE_HIDE},
        {"setenv", RULE_ENV},      {"export", RULE_ENV},    {"network", RULE_NET},
        {"host", RULE_ALLOW_HOST},
    };
    const char *nearest = NULL;
    size_t least = strlen(word) > 4 ? 3 : 2;

    for (size_t i = 0; i < RULE_GUARD + G_N_ELEMENTS(other_words); i++) {
        bool is_verb = i < RULE_GUARD;
        const char *verb = rule_verb_name(is_verb ? (RuleVerb)i : other_words[i - RULE_GUARD].verb);
        size_t distance = edit_distance(word, is_verb ? verb : other_words[i - RULE_GUARD].word);

        if (distance < least) {
            least = distance;
            nearest = verb;
        }
    }
    return nearest;
}

static bool fail_unknown(const char *word, bool alone, const char *origin, GError **error)
{
    g_autofree char *lower = g_ascii_strdown(word + strspn(word, "-"), -1);
    lower[strcspn(lower, "=:")] = '\0';
    const char *verb = g_ascii_isalpha(*lower) ? nearest_verb(lower) : NULL;

    if (strcmp(lower, "profile") == 0 || strcmp(lower, "policy") == 0)
        return text_fail(error, "%s: give --%s as an option, or name a profile with \"include\"",
                         origin, lower);
    if (verb)
        return text_fail(error, "%s: unknown rule \"%s\"; did you mean \"%s\"?", origin, word,
                         verb);
    if (alone)
        return text_fail(error,
                         "%s: \"%s\" is not a rule; only an absolute or ~/ path may stand alone, "
                         "so put ro, rw or hide before it",
                         origin, word);
    return text_fail(error,
                     "%s: unknown rule \"%s\"; use ro, rw, hide or another from wsfs-rules(5)",
                     origin, word);
}

/* Lines. */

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

    g_autofree char *word = g_strndup(start, MIN(end - start, WORD_LIMIT));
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
    g_autofree char *origin = g_strconcat(name, ":4294967295", NULL);
    char *digits = origin + strlen(name) + 1;
    unsigned count = 0;

    for (unsigned number = 1; *text; number++) {
        const char *line = take_line(&text);

        if (is_finished(line))
            continue;
        if (++count > RULE_COUNT_LIMIT)
            return text_fail(error, "%s:%u: more than %d rules; let a pattern stand for many paths",
                             name, number, RULE_COUNT_LIMIT);

        g_snprintf(digits, sizeof "4294967295", "%u", number);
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
        return text_fail(error, "read rules %s: it is not a text file; save it as UTF-8", name);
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
