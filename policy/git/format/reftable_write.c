/* The table has a block for the ref and one for the log, with no padding, prefix or index. */
#include <string.h>
#include <zlib.h>

#include "policy/git/format/refs.h"
#include "policy/git/format/reftable.h"

#define BLOCK_LIMIT 0xffffff
#define TIME_LIMIT ((guint64)1 << 56) /* a greater number may not read back */

static void put_number(GString *out, guint64 number, int size)
{
    while (size-- > 0)
        g_string_append_c(out, (char)(number >> 8 * size));
}

static void put_varint(GString *out, guint64 number)
{
    gssize start = (gssize)out->len;

    g_string_append_c(out, (char)(number & 0x7f));
    while (number >>= 7)
        g_string_insert_c(out, start, (char)(0x80 | (--number & 0x7f)));
}

static void put_text(GString *out, const char *start, const char *end)
{
    put_varint(out, end - start);
    g_string_append_len(out, start, end - start);
}

/* NULL stands for the id of zeros. */
static void put_id(GString *out, GitHash hash, const char *id)
{
    for (size_t i = 0; i < 2 * (size_t)hash; i += 2)
        put_number(out, id ? 16 * g_ascii_xdigit_value(id[i]) + g_ascii_xdigit_value(id[i + 1]) : 0,
                   1);
}

static void put_header(GString *out, const ReftableUpdate *update)
{
    g_string_append(out, update->hash == GIT_HASH_SHA1 ? "REFT\1" : "REFT\2");
    put_number(out, 0, 3);
    put_number(out, update->first_update, 8);
    put_number(out, update->first_update + update->lines->len, 8);
    g_string_append(out, update->hash == GIT_HASH_SHA1 ? "" : "s256");
}

static void put_log_key(GString *out, const char *name, guint64 number, bool has_value)
{
    put_varint(out, 0);
    put_varint(out, (strlen(name) + 9) << 3 | has_value);
    g_string_append_len(out, name, (gssize)strlen(name) + 1);
    put_number(out, ~number, 8);
}

/* Both lines start with an id. `previous` may be NULL. */
static bool put_line(GString *out, GitHash hash, const char *previous, const char *line)
{
    const char *who = line + 2 * (size_t)hash + 1;
    const char *email = strstr(who, " <");
    const char *date = email ? strstr(email, "> ") : NULL;
    char *rest = NULL;
    guint64 time = date ? g_ascii_strtoull(date + strlen("> "), &rest, 10) : 0;

    if (!date || time > TIME_LIMIT)
        return false;
    put_id(out, hash, previous);
    put_id(out, hash, line);
    put_text(out, who, email);
    put_text(out, email + strlen(" <"), date);
    put_varint(out, time);
    put_number(out, g_ascii_strtoll(rest, &rest, 10), 2);

    g_autofree char *message = g_strconcat(rest + (*rest == '\t'), "\n", NULL);
    put_text(out, message, strchr(message, '\0'));
    return true;
}

/* Later updates come first. */
static bool put_log(GString *out, const ReftableUpdate *update)
{
    char **lines = (char **)update->lines->pdata;
    size_t digits = 2 * (size_t)update->hash;

    for (unsigned i = 0; i < update->lines->len; i++)
        if (!git_starts_with_id(lines[i], digits) || lines[i][digits] != ' ')
            return false;
    for (unsigned i = update->lines->len; i-- > 0;) {
        put_log_key(out, update->name, update->first_update + i, true);
        if (!put_line(out, update->hash, i > 0 ? lines[i - 1] : NULL, lines[i]))
            return false;
    }
    for (unsigned i = update->stale->len; i-- > 0;)
        put_log_key(out, update->name, git_reftable_update_of(update->stale->pdata[i]), false);
    return true;
}

/* The block starts at `position`. Its first record is its only restart point. */
static bool put_block(GString *out, size_t position, char type, GString *records)
{
    size_t first = out->len - position + 4;

    put_number(records, first, 3);
    put_number(records, 1, 2);
    g_string_append_c(out, type);
    put_number(out, first + records->len, 3);
    if (type == 'r') {
        g_string_append_len(out, records->str, (gssize)records->len);
        return true;
    }

    uLong size = compressBound(records->len);
    g_autofree Bytef *packed = g_malloc(size);
    if (first + records->len > BLOCK_LIMIT ||
        compress(packed, &size, (Bytef *)records->str, records->len) != Z_OK)
        return false;
    g_string_append_len(out, (char *)packed, (gssize)size);
    return true;
}

static void put_ref(GString *out, const ReftableUpdate *update)
{
    g_autoptr(GString) record = g_string_new(NULL);

    put_varint(record, 0);
    put_varint(record, strlen(update->name) << 3 | (*update->id != '\0'));
    g_string_append(record, update->name);
    put_varint(record, 0);
    if (*update->id)
        put_id(record, update->hash, update->id);
    put_block(out, 0, 'r', record);
}

GBytes *git_reftable_format(const ReftableUpdate *update)
{
    g_autoptr(GString) out = g_string_new(NULL);
    g_autoptr(GString) log = g_string_new(NULL);

    if (!put_log(log, update))
        return NULL;
    put_header(out, update);
    if (update->id)
        put_ref(out, update);

    size_t log_position = update->id && log->len > 0 ? out->len : 0;
    if (log->len > 0 && !put_block(out, log_position, 'g', log))
        return NULL;

    size_t footer = out->len;
    put_header(out, update);
    for (int i = 0; i < 5; i++)
        put_number(out, i == 3 ? log_position : 0, 8);
    put_number(out, crc32_z(0, (Bytef *)out->str + footer, out->len - footer), 4);
    return g_string_free_to_bytes(g_steal_pointer(&out));
}
