/*
 * A section is a row of blocks with sorted records, and then perhaps the blocks of its index. Git
 * searches by the index and by each block's restart points, so a scan checks both against the
 * records.
 */
#include "policy/git/format/reftable.h"

#include <string.h>
#include <zlib.h>

#include "policy/git/format/pointer.h"
#include "policy/git/format/span.h"

#define FOOTER_TAIL 44 /* five positions and a CRC follow the copy of the header */
#define BLOCK_HEADER 4 /* a type, and a size of three bytes */
#define NAME_LIMIT 4096
#define LOG_KEY_TAIL 9 /* a NUL and the inverted number of the update */
#define INFLATED_LIMIT ((size_t)1024 * 1024 * 1024)

enum {
    VALUE_DELETED,
    VALUE_ID,
    VALUE_ID_AND_PEELED,
    VALUE_SYMBOLIC
};

enum {
    BLOCK_REFS = 'r',
    BLOCK_LOGS = 'g',
    BLOCK_INDEX = 'i'
};

/* A block that has been scanned, as an index has to name it. */
typedef struct {
    size_t position;
    GString *last_key;
} Scanned;

typedef struct {
    const guint8 *data;
    size_t header, footer; /* the size of the one, and the position of the other */
    GitHash hash;
    const char *only;
    GHashTable *records;

    size_t position, next; /* of the block being read, and of the one to read after it */
    size_t end;            /* an index names only blocks before itself */
    guint8 type;           /* of the block being read */
    GString *key;          /* of the last record */
    bool leaves_block;     /* a seek needs no more of it */
    size_t inflated;
    GArray *scanned;
    unsigned indexed; /* how many of those an index has named */
} Reader;

/* As for git, a NUL ends the text. */
static void take_text(Span *span, const char *prefix, GString *into)
{
    guint64 size = span_take_varint(span);
    const char *text = (const char *)span_take(span, size);

    if (text)
        g_string_append_len(g_string_append(into, prefix), text, (gssize)strnlen(text, size));
}

static bool take_ref(Span *span, GitHash hash, unsigned type, GString *value)
{
    span_take_varint(span); /* the number of the update */
    if (type == VALUE_SYMBOLIC)
        take_text(span, "ref: ", value);
    else if (type != VALUE_DELETED)
        git_append_id(value, span_take(span, hash), hash);
    if (type == VALUE_ID_AND_PEELED)
        span_take(span, hash);
    return type <= VALUE_SYMBOLIC;
}

static bool take_log(Span *span, GitHash hash, unsigned type, GString *line)
{
    static const guint8 no_ids[2 * GIT_HASH_SHA256];

    if (type != VALUE_ID)
        return type == VALUE_DELETED;

    const guint8 *ids = span_take(span, hash);
    git_append_id(line, span_take(span, hash), hash);
    take_text(span, " ", line);
    take_text(span, " <", line);
    guint64 time = span_take_varint(span);
    const guint8 *zone = span_take(span, 2);
    if (!zone)
        return false;
    g_string_append_printf(line, "> %" G_GUINT64_FORMAT " %+05d", time,
                           (gint16)big_endian(zone, 2));
    take_text(span, "\t", line);
    g_string_truncate(line, line->len - (line->str[line->len - 1] == '\n'));
    g_string_truncate(line, line->len - (line->str[line->len - 1] == '\t'));
    g_strdelimit(line->str, "\n", ' ');
    /* Such a record only says that the reflog exists. */
    if (memcmp(ids, no_ids, 2 * (size_t)hash) == 0)
        g_string_truncate(line, 0);
    return true;
}

/* A key has a prefix in common with the one before it, and in a leaf it has to be greater. */
static bool take_key(Reader *reader, Span *span, bool restarts, unsigned *type)
{
    GString *key = reader->key;
    guint64 prefix = span_take_varint(span), packed = span_take_varint(span), length = packed >> 3;
    const char *suffix = (const char *)span_take(span, length);

    if (!suffix || prefix > (restarts ? 0 : key->len) || length == 0 ||
        prefix + length > NAME_LIMIT)
        return false;

    int order = memcmp(suffix, key->str + prefix, MIN(length, key->len - prefix));
    bool is_greater = order > 0 || (order == 0 && prefix + length > key->len);
    g_string_append_len(g_string_truncate(key, prefix), suffix, (gssize)length);
    *type = packed & 7;
    return is_greater || reader->type == BLOCK_INDEX;
}

static bool read_index_record(Reader *reader, Span *span)
{
    guint64 position = span_take_varint(span);

    if (reader->only) {
        reader->leaves_block = strcmp(reader->key->str, reader->only) >= 0;
        if (reader->leaves_block) {
            reader->next = position;
            reader->end = reader->position;
            g_string_truncate(reader->key, 0);
        }
        return true;
    }
    if (reader->indexed == reader->scanned->len)
        return false;

    const Scanned *block = &g_array_index(reader->scanned, Scanned, reader->indexed++);
    return block->position == position && g_string_equal(block->last_key, reader->key);
}

static bool read_leaf_record(Reader *reader, Span *span, unsigned type, GString *value)
{
    const char *name = reader->key->str;
    bool is_log = reader->type == BLOCK_LOGS;
    int order = reader->only ? strcmp(name, reader->only) : 0;

    g_string_truncate(value, 0);
    if (strlen(name) + (is_log ? LOG_KEY_TAIL : 0) != reader->key->len ||
        !(is_log ? take_log : take_ref)(span, reader->hash, type, value))
        return false;
    if (order > 0) {
        reader->leaves_block = true;
        reader->next = reader->footer;
    }
    if (order != 0)
        return true;

    guint64 update = is_log ? ~big_endian((const guint8 *)strchr(name, '\0') + 1, 8) : 0;
    char *key =
        is_log ? g_strdup_printf("%s %016" G_GINT64_MODIFIER "x", name, update) : g_strdup(name);
    g_hash_table_insert(reader->records, key, g_strdup(value->str));
    return reader->only || update <= big_endian(reader->data + 16, 8);
}

/* `block` has `size` bytes, with the first record at `first`. */
static bool read_records(Reader *reader, const guint8 *block, size_t first, size_t size)
{
    const guint8 *end = block + size - 2;
    size_t restarts = 3 * big_endian(end, 2);

    if (first + restarts + 2 >= size)
        return false;

    const guint8 *restart = end - restarts;
    Span span = {block + first, restart, false};
    g_autoptr(GString) value = g_string_new(NULL);
    for (reader->leaves_block = false; span_left(&span) > 0 && !reader->leaves_block;) {
        size_t at = (size_t)(span.at - block);
        bool here = restart < end && big_endian(restart, 3) == at;
        unsigned type;

        restart += here ? 3 : 0;
        if (!take_key(reader, &span, here || at == first, &type) ||
            !(reader->type == BLOCK_INDEX ? read_index_record(reader, &span)
                                          : read_leaf_record(reader, &span, type, value)))
            return false;
    }
    return !span.failed && (reader->only || restart == end);
}

/* The first block includes the file's header, so its own header ends at `first`. */
static bool read_block(Reader *reader, size_t first)
{
    const guint8 *block = reader->data + reader->position;
    size_t size = big_endian(block + first - 3, 3), room = reader->footer - reader->position;
    size_t aligned = big_endian(reader->data + 5, 3);

    if (size < first + 2)
        return false;
    if (reader->type != BLOCK_LOGS) {
        if (size > room || (aligned && size > aligned))
            return false;
        reader->next = reader->position + (aligned && block[size] == 0 ? aligned : size);
        return read_records(reader, block, first, size);
    }

    g_autofree guint8 *plain = g_malloc(size);
    uLong length = size - first, used = room - first;
    reader->inflated += size;
    if (reader->inflated > INFLATED_LIMIT ||
        uncompress2(plain + first, &length, block + first, &used) != Z_OK || length != size - first)
        return false;
    reader->next = reader->position + first + used;
    return read_records(reader, plain, first, size);
}

/* A seek goes from the index down to the leaves, and a scan from the leaves on to the index. */
static bool read_blocks(Reader *reader, guint8 from, guint8 to)
{
    for (reader->type = from; reader->next < reader->end;) {
        size_t start = reader->next == 0 ? reader->header : 0;

        if (reader->next + start + BLOCK_HEADER > reader->footer)
            break;

        guint8 type = reader->data[reader->next + start];
        if (type != reader->type && type != to)
            break;
        reader->type = type;
        reader->position = reader->next;
        if (!read_block(reader, start + BLOCK_HEADER))
            return false;
        if (!reader->only) {
            Scanned block = {reader->position,
                             g_string_new_len(reader->key->str, (gssize)reader->key->len)};

            g_array_append_val(reader->scanned, block);
        }
    }
    return true;
}

static void scanned_clear(void *block)
{
    g_string_free(((Scanned *)block)->last_key, TRUE);
}

static bool read_frame(Reader *reader, GBytes *table)
{
    size_t size = 0;
    const guint8 *data = reader->data = g_bytes_get_data(table, &size);
    size_t header = reader->header = size > 4 && data[4] == 2 ? 28 : 24;

    if (size < 2 * header + FOOTER_TAIL || memcmp(data, header == 24 ? "REFT\1" : "REFT\2", 5) != 0)
        return false;
    reader->footer = reader->end = size - FOOTER_TAIL - header;

    const guint8 *footer = data + reader->footer;
    const void *hash = header == 24 ? "sha1" : (const void *)(data + 24);
    return reader->hash && memcmp(hash, reader->hash == GIT_HASH_SHA1 ? "sha1" : "s256", 4) == 0 &&
           memcmp(data, footer, header) == 0 &&
           crc32_z(0, footer, header + FOOTER_TAIL - 4) == big_endian(data + size - 4, 4);
}

bool git_reftable_read(GBytes *table, GitHash hash, ReftableSection section, const char *only,
                       GHashTable *records)
{
    g_autoptr(GString) key = g_string_new(NULL);
    g_autoptr(GArray) scanned = g_array_new(FALSE, FALSE, sizeof(Scanned));
    Reader reader = {
        .hash = hash, .only = only, .records = records, .key = key, .scanned = scanned};

    g_array_set_clear_func(scanned, scanned_clear);
    if (!read_frame(&reader, table))
        return false;

    const guint8 *positions = reader.data + reader.footer + reader.header;
    guint8 leaf = section == REFTABLE_LOGS ? BLOCK_LOGS : BLOCK_REFS;
    guint64 index = big_endian(positions + (section == REFTABLE_LOGS ? 32 : 0), 8);
    if (only && index) {
        reader.next = index;
        return read_blocks(&reader, BLOCK_INDEX, leaf);
    }
    reader.next = section == REFTABLE_LOGS ? big_endian(positions + 24, 8) : 0;
    if (!read_blocks(&reader, leaf, only ? leaf : BLOCK_INDEX))
        return false;
    /* The search starts at the blocks that no index names. */
    return index == 0 || (reader.indexed < scanned->len &&
                          reader.data[MIN(index, reader.footer)] == BLOCK_INDEX &&
                          g_array_index(scanned, Scanned, reader.indexed).position == index);
}

guint64 git_reftable_last_update(GBytes *table)
{
    size_t size;
    const guint8 *data = g_bytes_get_data(table, &size);

    return size < 24 ? 0 : big_endian(data + 16, 8);
}

guint64 git_reftable_update_of(const char *key)
{
    return g_ascii_strtoull(strrchr(key, ' ') + 1, NULL, 16);
}

GStrv git_reftable_list_parse(GBytes *content)
{
    g_autoptr(GString) text = git_text_of(content);
    g_autoptr(GStrvBuilder) names = g_strv_builder_new();

    for (char *line = text->str, *end; line < text->str + text->len; line = end + 1) {
        end = line + strspn(line, G_CSET_a_2_z G_CSET_DIGITS "-_.");
        if (*end != '\n')
            return NULL;
        *end = '\0';
        if (!g_str_has_suffix(line, ".ref") && !g_str_has_suffix(line, ".log"))
            return NULL;
        g_strv_builder_add(names, line);
    }
    return g_strv_builder_end(names);
}
