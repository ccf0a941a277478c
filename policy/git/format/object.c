#include "policy/git/format/object.h"

#define ZLIB_CONST
#include <string.h>
#include <zlib.h>

#include "policy/git/format/span.h"

#define HEADER 12U /* of a pack, and of a reverse index */
#define INDEX_HEADER (8U + 256 * 4)
#define LARGE_OFFSET 0x80000000U
#define DEPTH_LIMIT 4096                              /* of a chain of deltas; git's own */
#define MEMORY_LIMIT ((size_t)2 * 1024 * 1024 * 1024) /* for the bases of one such chain */

enum {
    OFFSET_DELTA = 6,
    ID_DELTA = 7
};
static const char *const type_names[8] = {NULL, "commit", "tree", "blob", "tag"};

typedef struct Entry Entry;
struct Entry {
    guint64 offset;
    const guint8 *id;
    guint32 crc;
    unsigned type;
    guint64 size;
    Span data;            /* compressed */
    Entry *deltas, *next; /* those that have it as their base; its successor in such a list */
};

typedef struct {
    GitHash hash;
    GChecksum *checksum;
    Span bytes;        /* without the checksum at the end */
    const guint8 *ids; /* in the index */
    size_t count, verified;
    GArray *entries; /* of Entry, by offset */
} Pack;

/* Compares the checksum with an id, and starts it anew. */
static bool checksum_is(GChecksum *checksum, const guint8 *id)
{
    guint8 digest[GIT_HASH_SHA256];
    gsize size = sizeof digest;

    g_checksum_get_digest(checksum, digest, &size);
    g_checksum_reset(checksum);
    return memcmp(digest, id, size) == 0;
}

/* Adds the content to `checksum` and `kept`, unless NULL. Returns its size, or -1 if malformed. */
static gint64 expand(Span input, GChecksum *checksum, GByteArray *kept)
{
    z_stream stream = {.next_in = input.at};
    guint8 chunk[32 * 1024];
    int state = inflateInit(&stream);
    gint64 total = 0;

    while (state == Z_OK && (!kept || kept->len <= MEMORY_LIMIT)) {
        stream.avail_in = (uInt)MIN(input.end - stream.next_in, G_MAXINT);
        stream.next_out = chunk;
        stream.avail_out = sizeof chunk;
        state = inflate(&stream, Z_NO_FLUSH);

        guint size = sizeof chunk - stream.avail_out;
        if (checksum)
            g_checksum_update(checksum, chunk, size);
        if (kept)
            g_byte_array_append(kept, chunk, size);
        total += size;
    }
    inflateEnd(&stream);
    return state == Z_STREAM_END && stream.next_in == input.end ? total : -1;
}

bool git_loose_object_is_true(GBytes *content, GitHash hash, const char *id)
{
    g_autoptr(GChecksum) checksum = git_checksum_new(hash);
    size_t size;
    const guint8 *data = g_bytes_get_data(content, &size);

    return size > 0 && expand(span_at(data, size), checksum, NULL) >= 0 &&
           g_str_equal(g_checksum_get_string(checksum), id);
}

/* Seven bits a byte, the lowest first, above the `shift` bits that `value` has. */
static guint64 take_size(Span *span, guint64 value, unsigned shift)
{
    for (const guint8 *byte; (byte = span_take(span, 1)); shift += 7) {
        value |= (guint64)(*byte & 0x7f) << shift;
        if (!(*byte & 0x80))
            break;
        span->failed = shift >= 50;
    }
    return value;
}

/* Where the index has the object with that number; or 0, which is no object's place. */
static guint64 offset_of(const Pack *pack, Span index, size_t number)
{
    const guint8 *offsets = pack->ids + pack->count * (pack->hash + 4);
    const guint8 *large = offsets + pack->count * 4;
    guint64 offset = big_endian(offsets + number * 4, 4), row = offset & ~LARGE_OFFSET;

    if (offset == row)
        return offset;
    return row < (size_t)(index.end - large) / 8 ? big_endian(large + row * 8, 8) : 0;
}

/* The ids must be in order, and where the table of first bytes says that they are. */
static bool read_index(Pack *pack, Span index)
{
    size_t hash = pack->hash;
    guint64 with_first_byte[256] = {0}, so_far = 0;

    pack->ids = index.at + INDEX_HEADER;
    if (pack->count > (size_t)(index.end - pack->ids) / (hash + 8))
        return false;

    const guint8 *crcs = pack->ids + pack->count * hash;
    for (size_t i = 0; i < pack->count; i++) {
        Entry entry = {offset_of(pack, index, i), pack->ids + i * hash,
                       .crc = (guint32)big_endian(crcs + i * 4, 4)};

        if (i > 0 && memcmp(entry.id - hash, entry.id, hash) > 0)
            return false;
        with_first_byte[*entry.id]++;
        g_array_append_val(pack->entries, entry);
    }
    for (size_t i = 0; i < 256; i++)
        if ((so_far += with_first_byte[i]) != big_endian(index.at + 8 + i * 4, 4))
            return false;
    return true;
}

static int compare_offsets(const void *a, const void *b)
{
    guint64 one = ((const Entry *)a)->offset, other = ((const Entry *)b)->offset;

    return (one > other) - (one < other);
}

static Entry *find_at(const Pack *pack, guint64 offset)
{
    return bsearch(&(Entry){.offset = offset}, pack->entries->data, pack->count, sizeof(Entry),
                   compare_offsets);
}

/* So many bytes tell ids apart under either hash. */
static int compare_ids(const void *a, const void *b)
{
    return memcmp(a, b, GIT_HASH_SHA1);
}

static Entry *find_id(const Pack *pack, Span index, const guint8 *id)
{
    const guint8 *found = id ? bsearch(id, pack->ids, pack->count, pack->hash, compare_ids) : NULL;

    if (!found || memcmp(found, id, pack->hash) != 0)
        return NULL;
    return find_at(pack, offset_of(pack, index, (size_t)(found - pack->ids) / pack->hash));
}

/* Reads the head of the entry that is `bytes`, and puts a delta on the list of its base. */
static bool read_entry(const Pack *pack, Span index, Entry *entry, Span bytes)
{
    Entry *base = NULL;

    if (crc32_z(0, bytes.at, span_left(&bytes)) != entry->crc)
        return false;

    guint8 first = *bytes.at++;
    entry->type = first >> 4 & 7;
    entry->size = first & 0x80 ? take_size(&bytes, first & 15, 4) : first & 15U;
    if (entry->type == OFFSET_DELTA)
        base = find_at(pack, entry->offset - span_take_varint(&bytes));
    else if (entry->type == ID_DELTA)
        base = find_id(pack, index, span_take(&bytes, pack->hash));
    entry->data = bytes;
    if (base) {
        entry->next = base->deltas;
        base->deltas = entry;
    }
    return !bytes.failed && (base || type_names[entry->type]);
}

/* The entries have to fill the pack, end to end. */
static bool read_entries(Pack *pack, Span index)
{
    guint64 end = span_left(&pack->bytes);

    g_array_sort(pack->entries, compare_offsets);
    for (size_t i = pack->count; i-- > 0;) {
        Entry *entry = &g_array_index(pack->entries, Entry, i);

        if (entry->offset >= end ||
            !read_entry(pack, index, entry,
                        span_at(pack->bytes.at + entry->offset, end - entry->offset)))
            return false;
        end = entry->offset;
    }
    return end == HEADER;
}

/* The bits of `present` say which of a number's bytes follow, the lowest first. */
static guint64 take_sparse(Span *delta, unsigned present)
{
    guint64 value = 0;

    for (unsigned i = 0; i < 4; i++) {
        const guint8 *byte = present >> i & 1 ? span_take(delta, 1) : NULL;

        value |= (guint64)(byte ? *byte : 0) << (8 * i);
    }
    return value;
}

/* Appends what the delta's next instruction says: bytes of its own, or a part of the base. */
static bool follow(Span *delta, const GByteArray *base, GByteArray *result)
{
    const guint8 *first = span_take(delta, 1);
    guint8 instruction = first ? *first : 0;
    guint64 size = instruction;
    const guint8 *part = NULL;

    if (instruction & 0x80) {
        guint64 offset = take_sparse(delta, instruction & 15);

        size = take_sparse(delta, instruction >> 4 & 7) ?: 0x10000;
        part = offset + size <= base->len ? base->data + offset : NULL;
    } else if (instruction != 0) {
        part = span_take(delta, size);
    }
    return part && !delta->failed && g_byte_array_append(result, part, (guint)size);
}

/* The object that the delta makes of its base, if it is no larger than `room`; or NULL. */
static GByteArray *apply(const Entry *entry, const GByteArray *base, size_t room)
{
    g_autoptr(GByteArray) bytes = g_byte_array_new();

    if (expand(entry->data, NULL, bytes) != (gint64)entry->size || bytes->len == 0)
        return NULL;

    Span delta = span_at(bytes->data, bytes->len);
    guint64 base_size = take_size(&delta, 0, 0), size = take_size(&delta, 0, 0);
    if (delta.failed || base_size != base->len || size > room)
        return NULL;

    g_autoptr(GByteArray) result = g_byte_array_new();
    while (span_left(&delta) > 0)
        if (!follow(&delta, base, result) || result->len > size)
            return NULL;
    return result->len == size ? g_steal_pointer(&result) : NULL;
}

static void start_object(Pack *pack, unsigned type, guint64 size)
{
    char header[32];
    int length = g_snprintf(header, sizeof header, "%s %" G_GUINT64_FORMAT, type_names[type], size);

    g_checksum_update(pack->checksum, (const guchar *)header, length + 1);
    pack->verified++;
}

/* Verifies a list of deltas and all that descend from them. Takes over their base's `content`. */
static bool verify_deltas(Pack *pack, unsigned type, const Entry *delta, GByteArray *content,
                          size_t room, unsigned depth)
{
    g_autoptr(GByteArray) base = content;
    size_t left = room - MIN(room, base->len);

    for (; delta; delta = delta->next) {
        g_autoptr(GByteArray) made = depth < DEPTH_LIMIT ? apply(delta, base, left) : NULL;

        if (!made)
            return false;
        start_object(pack, type, made->len);
        g_checksum_update(pack->checksum, made->data, made->len);
        /* So a long chain of large files needs the memory of only two. */
        if (!delta->next) {
            g_clear_pointer(&base, g_byte_array_unref);
            left = room;
        }
        if (!checksum_is(pack->checksum, delta->id) ||
            !verify_deltas(pack, type, delta->deltas, g_steal_pointer(&made), left, depth + 1))
            return false;
    }
    return true;
}

/* For an entry that is no delta. */
static bool verify_family(Pack *pack, const Entry *root)
{
    g_autoptr(GByteArray) content = g_byte_array_new();

    start_object(pack, root->type, root->size);
    return expand(root->data, pack->checksum, root->deltas ? content : NULL) ==
               (gint64)root->size &&
           checksum_is(pack->checksum, root->id) &&
           verify_deltas(pack, root->type, root->deltas, g_steal_pointer(&content), MEMORY_LIMIT,
                         0);
}

/* Sets *body to the file without the checksum at its end, if that is right. */
static bool open_file(const Pack *pack, GBytes *file, const char *start, size_t least, Span *body)
{
    size_t size;
    const guint8 *data = g_bytes_get_data(file, &size);

    if (size < least + pack->hash || memcmp(data, start, 8) != 0)
        return false;
    *body = span_at(data, size - pack->hash);
    g_checksum_update(pack->checksum, data, (gssize)span_left(body));
    return checksum_is(pack->checksum, body->end);
}

/* The same for an index of either kind, which has the pack's checksum before its own. */
static bool open_index(const Pack *pack, GBytes *file, const char *start, size_t least, Span *body)
{
    if (!open_file(pack, file, start, least + pack->hash, body))
        return false;
    body->end -= pack->hash;
    return memcmp(body->end, pack->bytes.end, pack->hash) == 0;
}

/* It has each object's number in the index, in the order of the pack. */
static bool verify_reverse_index(const Pack *pack, GBytes *file)
{
    Span body;

    if (!open_index(pack, file, "RIDX\0\0\0\1", HEADER, &body) ||
        span_left(&body) != HEADER + 4 * pack->count ||
        big_endian(body.at + 8, 4) != (pack->hash == GIT_HASH_SHA1 ? 1 : 2))
        return false;
    for (size_t i = 0; i < pack->count; i++) {
        size_t place = (size_t)(g_array_index(pack->entries, Entry, i).id - pack->ids);

        if (big_endian(body.at + HEADER + 4 * i, 4) != place / pack->hash)
            return false;
    }
    return true;
}

const char *git_pack_fault(GBytes *pack_file, GBytes *index_file, GBytes *reverse, GitHash hash)
{
    g_autoptr(GChecksum) checksum = git_checksum_new(hash);
    g_autoptr(GArray) entries = g_array_new(FALSE, FALSE, sizeof(Entry));
    Pack pack = {hash, checksum, .entries = entries};
    Span index;

    if (!open_file(&pack, pack_file, "PACK\0\0\0\2", HEADER, &pack.bytes))
        return "the pack is damaged";
    pack.count = big_endian(pack.bytes.at + 8, 4);
    if (!open_index(&pack, index_file, "\377tOc\0\0\0\2", INDEX_HEADER, &index) ||
        !read_index(&pack, index) || !read_entries(&pack, index))
        return "the index does not describe the pack, or is not of version 2";
    if (reverse && !verify_reverse_index(&pack, reverse))
        return "the reverse index does not describe the pack";
    for (size_t i = 0; i < pack.count; i++) {
        const Entry *entry = &g_array_index(entries, Entry, i);

        if (type_names[entry->type] && !verify_family(&pack, entry))
            return "an object in the pack is not what its id says";
    }
    return pack.verified == pack.count ? NULL : "the pack has a circle of deltas";
}
