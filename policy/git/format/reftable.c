/*
 * Only the blocks of refs and their index are read. Git searches by the index and by each block's
 * restart points, so both must agree with the records.
 */
#include <string.h>

#include "policy/git/format/pointer.h"
#include "policy/git/format/refs.h"

#define FOOTER_TAIL 44 /* five positions and a CRC follow the copy of the header */
#define NAME_LIMIT 4096

enum {
    VALUE_DELETED,
    VALUE_ID,
    VALUE_ID_AND_PEELED,
    VALUE_SYMBOLIC
};

/* A block that has been read, as an index has to name it. */
typedef struct {
    size_t position;
    char *last_name;
} Block;

typedef struct {
    const guint8 *data;
    size_t at, end; /* of what is being read; `at` is past `end` after a failure */
    GitHash hash;
    GString *name; /* of the last record */
    GHashTable *refs;
    GArray *blocks;
    unsigned indexed; /* how many of the blocks an index has named */
} Reader;

static guint64 number_at(const guint8 *data, size_t size)
{
    guint64 number = 0;

    for (size_t i = 0; i < size; i++)
        number = number << 8 | data[i];
    return number;
}

static const guint8 *take(Reader *reader, guint64 size)
{
    if (reader->at > reader->end || size > reader->end - reader->at) {
        reader->at = reader->end + 1;
        return NULL;
    }
    reader->at += size;
    return reader->data + reader->at - size;
}

static guint64 take_varint(Reader *reader)
{
    guint64 value = 0;

    for (const guint8 *byte; (byte = take(reader, value >> 56 ? G_MAXUINT64 : 1)); value++) {
        value = value << 7 | (*byte & 0x7f);
        if (!(*byte & 0x80))
            break;
    }
    return value;
}

static char *take_value(Reader *reader, unsigned type)
{
    guint64 size = type == VALUE_SYMBOLIC ? take_varint(reader) : (guint64)type * reader->hash;
    const guint8 *bytes = take(reader, size);

    if (!bytes || type > VALUE_SYMBOLIC || size > NAME_LIMIT)
        return NULL;
    if (type == VALUE_SYMBOLIC)
        return g_strdup_printf("ref: %.*s", (int)size, size ? (const char *)bytes : "");

    char *id = g_malloc0(2 * (size_t)reader->hash + 1);
    for (size_t i = 0; type != VALUE_DELETED && i < 2 * (size_t)reader->hash; i++)
        id[i] = "0123456789abcdef"[i % 2 ? bytes[i / 2] & 0xf : bytes[i / 2] >> 4];
    return id;
}

static bool read_record(Reader *reader, bool of_index, bool restarts)
{
    guint64 prefix = take_varint(reader), packed = take_varint(reader), length = packed >> 3;
    const char *suffix = (const char *)take(reader, length);
    guint64 number = take_varint(reader); /* a block's position, or a ref's update index */
    GString *name = reader->name;

    if (reader->at > reader->end || prefix > (restarts ? 0 : name->len) || length == 0 ||
        prefix + length > NAME_LIMIT || memchr(suffix, '\0', length) ||
        (!of_index && strncmp(suffix, name->str + prefix, length) <= 0))
        return false;
    g_string_append_len(g_string_truncate(name, prefix), suffix, (gssize)length);
    if (of_index) {
        if (reader->indexed == reader->blocks->len)
            return false;

        const Block *block = &g_array_index(reader->blocks, Block, reader->indexed++);
        return block->position == number && g_str_equal(block->last_name, name->str);
    }

    char *value = take_value(reader, packed & 7);
    return value && g_hash_table_insert(reader->refs, g_strdup(name->str), value);
}

/* The block is `size` bytes from `position`, and its type is at `start`. */
static bool read_block(Reader *reader, size_t position, size_t start, size_t size)
{
    const guint8 *end = reader->data + position + size - 2;
    size_t restarts = 3 * number_at(end, 2);

    if (start + 4 + restarts + 2 >= position + size)
        return false;

    const guint8 *restart = end - restarts;
    reader->at = start + 4;
    reader->end = restart - reader->data;
    for (bool first = true; reader->at < reader->end; first = false) {
        bool here = restart < end && number_at(restart, 3) == reader->at - position;

        restart += here ? 3 : 0;
        if (!read_record(reader, reader->data[start] == 'i', here || first))
            return false;
    }

    Block block = {position, g_strdup(reader->name->str)};
    g_array_append_val(reader->blocks, block);
    return restart == end;
}

static bool read_blocks(Reader *reader, size_t header, size_t footer)
{
    const guint8 *data = reader->data;
    size_t aligned = number_at(data + 5, 3);
    guint64 index = number_at(data + footer + header, 8);
    guint8 type = 'r';

    for (size_t position = 0, start = header; start + 6 <= footer; start = position) {
        size_t size = number_at(data + start + 1, 3);

        if (data[start] != type && data[start] != 'i')
            break;
        type = data[start];
        if (size < 6 || size > footer - position || (aligned && size > aligned) ||
            !read_block(reader, position, start, size))
            return false;
        position += aligned && data[position + size] == 0 ? aligned : size;
    }
    /* The search starts at the blocks that no index names. */
    return index == 0 ||
           (reader->indexed < reader->blocks->len && data[MIN(index, footer)] == 'i' &&
            g_array_index(reader->blocks, Block, reader->indexed).position == index);
}

static guint32 crc32_of(const guint8 *data, size_t size)
{
    guint32 crc = ~0U;

    for (size_t i = 0; i < 8 * size; i++)
        crc = crc >> 1 ^ ((crc ^ data[i / 8] >> i % 8) & 1 ? 0xedb88320 : 0);
    return ~crc;
}

static void block_clear(void *block)
{
    g_free(((Block *)block)->last_name);
}

GHashTable *git_reftable_parse(GBytes *content, GitHash hash)
{
    size_t size = 0;
    const guint8 *data = g_bytes_get_data(content, &size);
    size_t header = size > 4 && data[4] == 2 ? 28 : 24;

    if (size < 2 * header + FOOTER_TAIL || memcmp(data, header == 24 ? "REFT\1" : "REFT\2", 5) != 0)
        return NULL;

    size_t footer = size - FOOTER_TAIL - header;
    const void *named = header == 24 ? "sha1" : (const void *)(data + 24);
    if (!hash || memcmp(named, hash == GIT_HASH_SHA1 ? "sha1" : "s256", 4) != 0 ||
        memcmp(data, data + footer, header) != 0 ||
        crc32_of(data + footer, size - footer - 4) != number_at(data + size - 4, 4))
        return NULL;

    g_autoptr(GHashTable) refs = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, g_free);
    g_autoptr(GString) name = g_string_new(NULL);
    g_autoptr(GArray) blocks = g_array_new(FALSE, FALSE, sizeof(Block));
    Reader reader = {data, .hash = hash, .name = name, .refs = refs, .blocks = blocks};
    g_array_set_clear_func(blocks, block_clear);
    return read_blocks(&reader, header, footer) ? g_steal_pointer(&refs) : NULL;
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
