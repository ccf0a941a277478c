#include "fs/core/held_format.h"

#include <string.h>

#define DIGITS "0123456789"

/* A store may have entries in this state, for changes that have been accepted. */
#define ACCEPTED '='

enum {
    HEAD,
    PATH,
    BASE,
    CONFIG,
    UNUSED,
    LOST,
    FIELDS
};

void held_format_add(GString *out, const HeldEntry *record)
{
    g_autofree char *head = g_strdup_printf("%c%" G_GINT64_FORMAT, record->state, record->time);
    g_autofree char *config = record->config ? g_strconcat("k", record->config, NULL) : NULL;
    const char *fields[FIELDS] = {head, record->path, record->base, config, [LOST] = record->lost};

    for (size_t i = 0; i < FIELDS; i++)
        g_string_append_c(g_string_append(out, fields[i] ?: ""), '\0');
}

void held_format_add_damage(GString *out)
{
    g_string_append_c(g_string_append(out, "damaged"), '\0');
}

static bool is_head(const char *text)
{
    return *text && strchr("+!-=", *text) && text[1] && !text[1 + strspn(text + 1, DIGITS)];
}

/* Absolute, and without an empty name, "." or "..". */
static bool is_path(const char *text)
{
    g_autofree char *plain =
        *text == '/' && text[1] != '/' ? g_canonicalize_filename(text, "/") : NULL;

    return plain && text[1] && g_str_equal(plain, text);
}

static bool is_record(const char *const *fields)
{
    const char *base = fields[BASE];

    return is_head(fields[HEAD]) && is_path(fields[PATH]) &&
           !base[strspn(base, DIGITS "abcdef ")] && (!*fields[CONFIG] || *fields[CONFIG] == 'k') &&
           !is_head(fields[UNUSED]) && !is_head(fields[LOST]);
}

/* Finds the next texts, and the start of the one after them. Returns how many are whole. */
static size_t split(const char *at, const char *end, const char *fields[FIELDS + 1])
{
    size_t count = 0;

    for (fields[0] = at; count < FIELDS && (at = memchr(at, '\0', (size_t)(end - at))); at++)
        fields[++count] = at + 1;
    return count;
}

static bool is_newer(const char *data, size_t size)
{
    const size_t version = strlen(HELD_HEADER) - 2;

    return size >= version + 2 && memcmp(data, HELD_HEADER, version) == 0 &&
           data[version] > HELD_HEADER[version] && data[version] <= '9' &&
           data[version + 1] == '\n';
}

HeldReading held_format_read(const char *data, size_t size,
                             void (*take)(void *user, const HeldEntry *record), void *user)
{
    const size_t header = strlen(HELD_HEADER);
    HeldReading reading = {.is_damaged = size < header || memcmp(data, HELD_HEADER, header) != 0};
    const char *end = data + size, *fields[FIELDS + 1];

    if (is_newer(data, size))
        return (HeldReading){.is_newer = true};
    for (const char *at = data + MIN(header, size); at < end;) {
        size_t count = split(at, end, fields);

        if (count == 0 || (count < FIELDS && is_head(at))) {
            reading.is_torn = true;
            break;
        }
        if (count < FIELDS || !is_record(fields)) {
            reading.is_damaged = true;
            at = fields[1];
            continue;
        }
        take(user, &(HeldEntry){.path = fields[PATH],
                                .state = *at == ACCEPTED ? HELD_GONE : (HeldState)*at,
                                .time = g_ascii_strtoll(at + 1, NULL, 10),
                                .base = fields[BASE],
                                .config = *fields[CONFIG] ? fields[CONFIG] + 1 : NULL,
                                .lost = fields[LOST]});
        at = fields[FIELDS];
    }
    return reading;
}
