#include "policy/git/format/config_edit.h"

#include <string.h>

GitConfig *git_config_parse_text(const char *text)
{
    g_autoptr(GBytes) content = g_bytes_new_static(text, strlen(text));

    return git_config_parse(content);
}

bool git_config_is_valid(const char *text)
{
    g_autoptr(GitConfig) config = git_config_parse_text(text);

    return config->valid;
}

static void free_text(void *text)
{
    g_string_free(text, TRUE);
}

static GHashTable *texts_new(void)
{
    return g_hash_table_new_full(g_str_hash, g_str_equal, g_free, free_text);
}

/* The text under `name`, which starts empty. */
static GString *text_for(GHashTable *texts, const char *name)
{
    GString *text = g_hash_table_lookup(texts, name);

    if (!text)
        g_hash_table_insert(texts, g_strdup(name), text = g_string_new(NULL));
    return text;
}

/* Writes " = VALUE" so that git reads back the same value. */
static void append_value(GString *text, const char *value)
{
    if (!value)
        return;

    size_t length = strlen(value);
    bool quoted =
        length > 0 && (*value == ' ' || value[length - 1] == ' ' || strpbrk(value, "#;\r"));
    g_string_append(text, quoted ? " = \"" : " = ");
    for (; *value; value++) {
        static const char meant[] = "\t\b\n\\\"";
        const char *special = strchr(meant, *value);

        if (special)
            g_string_append_c(text, '\\');
        g_string_append_c(text, special ? "tbn\\\""[special - meant] : *value);
    }
    g_string_append(text, quoted ? "\"" : "");
}

/* From each key to one text that holds all its values. */
static GHashTable *values_by_key(const GitConfig *config)
{
    GHashTable *values = texts_new();

    for (unsigned i = 0; i < config->settings->len; i++) {
        const GitSetting *setting = git_config_at(config, i);
        GString *text = text_for(values, setting->key);

        append_value(text, setting->value);
        g_string_append_c(text, '\n');
    }
    return values;
}

/* Appends the keys of `config` that differ, and takes each out of both tables. */
static void list_changed(GPtrArray *keys, const GitConfig *config, GHashTable *own,
                         GHashTable *other)
{
    for (unsigned i = 0; i < config->settings->len; i++) {
        const char *key = git_config_at(config, i)->key;
        const GString *values = g_hash_table_lookup(own, key);
        const GString *others = g_hash_table_lookup(other, key);

        if (values && (!others || !g_string_equal(values, others)))
            g_ptr_array_add(keys, g_strdup(key));
        g_hash_table_remove(own, key);
        g_hash_table_remove(other, key);
    }
}

GPtrArray *git_config_changed_keys(const char *before, const char *after)
{
    g_autoptr(GitConfig) old = git_config_parse_text(before);
    g_autoptr(GitConfig) new = git_config_parse_text(after);
    g_autoptr(GHashTable) old_values = values_by_key(old);
    g_autoptr(GHashTable) new_values = values_by_key(new);
    GPtrArray *keys = g_ptr_array_new_with_free_func(g_free);

    list_changed(keys, new, new_values, old_values);
    list_changed(keys, old, old_values, new_values);
    return keys;
}

static GHashTable *set_of(const GPtrArray *keys)
{
    GHashTable *set = g_hash_table_new(g_str_hash, g_str_equal);

    for (unsigned i = 0; i < keys->len; i++)
        g_hash_table_add(set, keys->pdata[i]);
    return set;
}

static char *section_of(const char *key)
{
    return g_strndup(key, (size_t)(strrchr(key, '.') - key));
}

static void append_header(GString *text, const char *section)
{
    /* The name before the subsection is never empty, but may start with a dot. */
    const char *dot = strchrnul(section + 1, '.');

    g_string_append_printf(text, "[%.*s%s", (int)(dot - section), section, *dot ? " \"" : "");
    for (const char *c = *dot ? dot + 1 : dot; *c; c++) {
        if (*c == '"' || *c == '\\')
            g_string_append_c(text, '\\');
        g_string_append_c(text, *c);
    }
    g_string_append(text, *dot ? "\"]" : "]");
}

/* From each section to the lines that it gains, each after a newline. `sections` has the order. */
static GHashTable *collect_lines(const char *from, GHashTable *keys, GPtrArray *sections)
{
    g_autoptr(GitConfig) config = git_config_parse_text(from);
    GHashTable *lines = texts_new();

    for (unsigned i = 0; i < config->settings->len; i++) {
        const GitSetting *setting = git_config_at(config, i);

        if (!g_hash_table_contains(keys, setting->key))
            continue;

        g_autofree char *section = section_of(setting->key);
        GString *text = text_for(lines, section);
        if (text->len == 0)
            g_ptr_array_add(sections, g_strdup(section));
        /* The name as it was written, with its capitals. */
        g_string_append_printf(text, "\n\t%.*s", (int)strlen(setting->key + strlen(section) + 1),
                               from + setting->start);
        append_value(text, setting->value);
    }
    return lines;
}

/* Takes off the blanks before a setting that goes, and the line if it had nothing else. */
static void trim_line(GString *text)
{
    while (text->len > 0 && strchr(" \t", text->str[text->len - 1]))
        g_string_truncate(text, text->len - 1);
    if (text->len > 0 && text->str[text->len - 1] == '\n')
        g_string_truncate(text,
                          text->len - (text->len > 1 && text->str[text->len - 2] == '\r' ? 2 : 1));
}

/* Takes off a header that has lost its last setting, if it starts at or after `from`. */
static void trim_header(GString *text, size_t from, const char *rest)
{
    const char *newline = strrchr(text->str, '\n');
    size_t start = newline ? (size_t)(newline - text->str) + 1 : 0;
    char next = rest[strspn(rest, " \t\r\n")];

    if (start >= from && text->str[start] == '[' && (next == '[' || !next))
        trim_line(g_string_truncate(text, start));
}

/* With a final newline that no backslash joins to what may come after it. */
static char *ended(const char *text)
{
    g_autofree char *whole =
        g_strconcat(text, !*text || g_str_has_suffix(text, "\n") ? "" : "\n", NULL);
    bool goes_on = g_str_has_suffix(whole, "\\\n") || g_str_has_suffix(whole, "\\\r\n");

    return g_strconcat(whole, goes_on ? "\n" : "", NULL);
}

/* From each section to its last setting, after which a new value outranks the section's others. */
static GHashTable *last_settings(const GitConfig *config)
{
    GHashTable *last = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);

    for (unsigned i = 0; i < config->settings->len; i++)
        g_hash_table_insert(last, section_of(git_config_at(config, i)->key),
                            (void *)git_config_at(config, i));
    return last;
}

char *git_config_copy_keys(const char *text, const char *from, const GPtrArray *keys)
{
    g_autofree char *old = ended(text);
    g_autoptr(GitConfig) config = git_config_parse_text(old);
    g_autoptr(GHashTable) last = last_settings(config);
    g_autoptr(GHashTable) wanted = set_of(keys);
    g_autoptr(GPtrArray) sections = g_ptr_array_new_with_free_func(g_free);
    g_autoptr(GHashTable) lines = collect_lines(from, wanted, sections);
    GString *new = g_string_new(NULL);
    size_t copied = 0;
    size_t settled = 0; /* the end of the last setting in `new` */

    for (unsigned i = 0; i < config->settings->len; i++) {
        const GitSetting *setting = git_config_at(config, i);
        g_autofree char *section = section_of(setting->key);
        const GString *gained = g_hash_table_lookup(lines, section);
        bool goes = g_hash_table_contains(wanted, setting->key);

        g_string_append_len(new, old + copied,
                            (gssize)((goes ? setting->start : setting->end) - copied));
        copied = setting->end;
        if (goes)
            trim_line(new);
        if (gained && g_hash_table_lookup(last, section) == setting)
            g_string_append(new, gained->str);
        else if (goes)
            trim_header(new, settled, old + copied);
        if (!goes || gained)
            settled = new->len;
    }
    g_string_append(new, old + copied);
    for (unsigned i = 0; i < sections->len; i++) {
        if (g_hash_table_contains(last, sections->pdata[i]))
            continue;
        append_header(new, sections->pdata[i]);
        g_string_append_printf(new, "%s\n", text_for(lines, sections->pdata[i])->str);
    }
    return g_string_free(new, FALSE);
}

char *git_config_merge(const char *base, const char *ours, const char *theirs, GPtrArray *lost)
{
    if (g_str_equal(base, theirs))
        return g_strdup(ours);
    if (!git_config_is_valid(ours) || !git_config_is_valid(theirs))
        return g_strdup(theirs);

    g_autoptr(GPtrArray) our_keys = git_config_changed_keys(base, ours);
    g_autoptr(GPtrArray) their_keys = git_config_changed_keys(base, theirs);
    g_autoptr(GPtrArray) differing = git_config_changed_keys(theirs, ours);
    g_autoptr(GHashTable) taken = set_of(their_keys);
    g_autoptr(GHashTable) differs = set_of(differing);
    g_autoptr(GPtrArray) kept = g_ptr_array_new();

    for (unsigned i = 0; i < our_keys->len; i++) {
        char *key = our_keys->pdata[i];

        if (!g_hash_table_contains(taken, key))
            g_ptr_array_add(kept, key);
        else if (lost && g_hash_table_contains(differs, key))
            g_ptr_array_add(lost, g_strdup(key));
    }
    return kept->len > 0 ? git_config_copy_keys(theirs, ours, kept) : g_strdup(theirs);
}
