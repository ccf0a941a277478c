#include "launcher/proxy/fields.h"

#include <string.h>

/* RFC 9110, 7.6.1 and 11.7. */
#define HOP_FIELDS                                                                                 \
    "Connection,Keep-Alive,TE,Transfer-Encoding,Upgrade,Proxy-Connection,Proxy-Authenticate,"      \
    "Proxy-Authentication-Info,Proxy-Authorization"

size_t fields_token_length(const char *text)
{
    const char *at = text;

    while (g_ascii_isalnum(*at) || (*at && strchr("!#$%&'*+-.^_`|~", *at)))
        at++;
    return at - text;
}

static const char *skip_blanks(const char *text)
{
    return text + strspn(text, " \t");
}

GStrv fields_split(const GString *section)
{
    for (size_t i = 0; i < section->len; i++) {
        char c = section->str[i];
        bool line_end = c == '\n' || (c == '\r' && section->str[i + 1] == '\n');

        if (g_ascii_iscntrl(c) && c != '\t' && !line_end)
            return NULL;
    }

    g_autofree char *text = g_strchomp(g_strdup(section->str));
    GStrv lines = g_strsplit(text, "\n", -1);
    for (char **line = lines; *line; line++)
        g_strchomp(*line);
    return lines;
}

static bool is_folded(const char *line)
{
    return line && (*line == ' ' || *line == '\t');
}

bool fields_parse(GQueue *fields, char *const *lines, bool mend)
{
    for (; *lines; lines++) {
        size_t length = fields_token_length(*lines);
        const char *colon = mend ? skip_blanks(*lines + length) : *lines + length;

        if (length == 0 || *colon != ':')
            return false;

        GString *field = g_string_new_len(*lines, (gssize)length);
        g_string_append_printf(field, ": %s", skip_blanks(colon + 1));
        while (mend && is_folded(lines[1]))
            g_string_append_printf(field, " %s", skip_blanks(*++lines));
        g_queue_push_tail(fields, g_string_free(field, FALSE));
    }
    return true;
}

void fields_clear(GQueue *fields)
{
    g_queue_clear_full(fields, g_free);
}

/* The value in a line that is the field `name`, or NULL. */
static const char *value_of(const char *line, const char *name)
{
    size_t length = strlen(name);

    if (g_ascii_strncasecmp(line, name, length) != 0 || line[length] != ':')
        return NULL;
    return skip_blanks(line + length + 1);
}

static void remove_line(GQueue *fields, GList *item)
{
    g_free(item->data);
    g_queue_delete_link(fields, item);
}

char *fields_take(GQueue *fields, const char *name)
{
    GString *list = NULL;

    for (GList *item = fields->head, *next; item; item = next) {
        const char *value = value_of(item->data, name);

        next = item->next;
        if (!value)
            continue;
        list = g_string_append(list ? g_string_append(list, ", ") : g_string_new(NULL), value);
        remove_line(fields, item);
    }
    return list ? g_string_free(list, FALSE) : NULL;
}

bool fields_have(const GQueue *fields, const char *name)
{
    for (const GList *item = fields->head; item; item = item->next)
        if (value_of(item->data, name))
            return true;
    return false;
}

GStrv fields_members(const char *list)
{
    g_autofree char *lower = g_ascii_strdown(list ? list : "", -1);
    g_auto(GStrv) parts = g_strsplit(lower, ",", -1);
    g_autoptr(GStrvBuilder) members = g_strv_builder_new();

    for (char **part = parts; *part; part++)
        if (*g_strstrip(*part))
            g_strv_builder_add(members, *part);
    return g_strv_builder_end(members);
}

void fields_drop_hop(GQueue *fields, const char *connection)
{
    g_autofree char *list = g_strconcat(HOP_FIELDS ",", connection, NULL);
    g_auto(GStrv) members = fields_members(list);
    g_autoptr(GHashTable) names = g_hash_table_new(g_str_hash, g_str_equal);

    for (char **member = members; *member; member++)
        g_hash_table_add(names, *member);
    for (GList *item = fields->head, *next; item; item = next) {
        g_autofree char *name = g_ascii_strdown(item->data, (gssize)strcspn(item->data, ":"));

        next = item->next;
        if (g_hash_table_contains(names, name))
            remove_line(fields, item);
    }
}

void fields_write(const GQueue *fields, GString *text)
{
    for (const GList *item = fields->head; item; item = item->next)
        g_string_append_printf(text, "%s\r\n", (const char *)item->data);
}
