#include "policy/git/format/object.h"

#define ZLIB_CONST
#include <string.h>
#include <zlib.h>

#define PACK_HEADER 12U
#define INDEX_HEADER (8U + 256 * 4)
#define LARGE_OFFSET 0x80000000U

enum {
    OFFSET_DELTA = 6,
    ID_DELTA = 7
};
static const char *const type_names[8] = {NULL, "commit", "tree", "blob", "tag"};

/* Bytes that are read from the front. */
typedef struct {
    const guint8 *at, *end;
} Input;

typedef struct Entry Entry;
struct Entry {
    const guint8 *id;
    guint32 crc;
    guint64 offset;
    Input data; /* compressed */
    unsigned type;
    guint64 size;
    Entry *deltas, *next; /* those that have it as their base; its successor in such a list */
};

typedef struct {
    Input bytes; /* without the checksum at the end */
    GitHash hash;
    GChecksum *checksum;
    GArray *entries;    /* of Entry, by id */
    GPtrArray *in_pack; /* the same, by offset */
    unsigned verified;
} Pack;

static GChecksum *checksum_new(GitHash hash)
{
    return g_checksum_new(hash == GIT_HASH_SHA256 ? G_CHECKSUM_SHA256 : G_CHECKSUM_SHA1);
}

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
static gint64 expand(Input input, GChecksum *checksum, GByteArray *kept)
{
    z_stream stream = {.next_in = input.at};
    guint8 chunk[32 * 1024];
    int state = inflateInit(&stream);
    gint64 total = 0;

    while (state == Z_OK && (!kept || kept->len <= GIT_PACK_MEMORY_LIMIT)) {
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
    g_autoptr(GChecksum) checksum = checksum_new(hash);
    size_t size;
    const guint8 *data = g_bytes_get_data(content, &size);

    return size > 0 && expand((Input){data, data + size}, checksum, NULL) >= 0 &&
           g_str_equal(g_checksum_get_string(checksum), id);
}

static guint64 big_endian(const guint8 *at, size_t size)
{
    guint64 value = 0;

    for (size_t i = 0; i < size; i++)
        value = value << 8 | at[i];
    return value;
}

/* Seven bits a byte, the lowest first, above the `shift` bits that *value has. */
static bool read_size(Input *input, guint64 *value, unsigned shift)
{
    for (; input->at < input->end && shift < 57; shift += 7) {
        *value |= (guint64)(*input->at & 0x7f) << shift;
        if (!(*input->at++ & 0x80))
            return true;
    }
    return false;
}

/* Seven bits a byte, the highest first; each further byte also adds one. 0 if it is cut short. */
static guint64 read_distance(Input *input)
{
    guint64 value = 0;

    for (unsigned count = 0; input->at < input->end && count < 8; count++) {
        value = (count ? (value + 1) << 7 : 0) | (*input->at & 0x7f);
        if (!(*input->at++ & 0x80))
            return value;
    }
    return 0;
}

/* The ids must be in order, and where the table of first bytes says that they are. */
static bool read_index(Pack *pack, Input index)
{
    const guint8 *table = index.at + 8, *ids = index.at + INDEX_HEADER;
    size_t hash = pack->hash, count = big_endian(ids - 4, 4);
    guint64 with_first_byte[256] = {0}, so_far = 0;

    if (count > (size_t)(index.end - ids) / (hash + 8))
        return false;

    const guint8 *crcs = ids + count * hash, *offsets = crcs + count * 4;
    const guint8 *large = offsets + count * 4;
    for (size_t i = 0; i < count; i++) {
        Entry entry = {ids + i * hash, (guint32)big_endian(crcs + i * 4, 4),
                       .offset = big_endian(offsets + i * 4, 4)};

        if (i > 0 && memcmp(entry.id - hash, entry.id, hash) > 0)
            return false;
        if (entry.offset & LARGE_OFFSET) {
            size_t number = entry.offset & ~LARGE_OFFSET;

            if (number >= (size_t)(index.end - large) / 8)
                return false;
            entry.offset = big_endian(large + number * 8, 8);
        }
        with_first_byte[*entry.id]++;
        g_array_append_val(pack->entries, entry);
    }
    for (size_t i = 0; i < 256; i++)
        if ((so_far += with_first_byte[i]) != big_endian(table + i * 4, 4))
            return false;
    return true;
}

static int compare_offsets(const void *a, const void *b)
{
    guint64 one = (*(Entry *const *)a)->offset, other = (*(Entry *const *)b)->offset;

    return (one > other) - (one < other);
}

static Entry *find_at(const Pack *pack, guint64 offset)
{
    const Entry *key = &(Entry){.offset = offset};
    Entry **found =
        bsearch(&key, pack->in_pack->pdata, pack->in_pack->len, sizeof(void *), compare_offsets);

    return found ? *found : NULL;
}

static Entry *find_id(const Pack *pack, const guint8 *id)
{
    for (guint low = 0, high = pack->entries->len; low < high;) {
        guint middle = low + (high - low) / 2;
        Entry *entry = &g_array_index(pack->entries, Entry, middle);
        int order = memcmp(id, entry->id, pack->hash);

        if (order == 0)
            return entry;
        if (order < 0)
            high = middle;
        else
            low = middle + 1;
    }
    return NULL;
}

/* Reads the head of the entry that is `input`, and puts a delta on the list of its base. */
static bool read_entry(const Pack *pack, Entry *entry, Input input)
{
    guint8 first = *input.at;
    Entry *base = NULL;

    if (crc32_z(0, input.at, input.end - input.at) != entry->crc)
        return false;
    input.at++;
    entry->type = first >> 4 & 7;
    entry->size = first & 15;
    if (first & 0x80 && !read_size(&input, &entry->size, 4))
        return false;
    if (entry->type == OFFSET_DELTA) {
        base = find_at(pack, entry->offset - read_distance(&input));
    } else if (entry->type == ID_DELTA && input.end - input.at > pack->hash) {
        base = find_id(pack, input.at);
        input.at += pack->hash;
    }
    entry->data = input;
    if (base) {
        entry->next = base->deltas;
        base->deltas = entry;
    }
    return base || type_names[entry->type];
}

/* The entries have to fill the pack, end to end. */
static bool read_entries(Pack *pack)
{
    guint64 end = pack->bytes.end - pack->bytes.at;

    for (guint i = 0; i < pack->entries->len; i++)
        g_ptr_array_add(pack->in_pack, &g_array_index(pack->entries, Entry, i));
    g_ptr_array_sort(pack->in_pack, compare_offsets);
    for (guint i = pack->in_pack->len; i-- > 0;) {
        Entry *entry = pack->in_pack->pdata[i];

        if (entry->offset >= end ||
            !read_entry(pack, entry, (Input){pack->bytes.at + entry->offset, pack->bytes.at + end}))
            return false;
        end = entry->offset;
    }
    return end == PACK_HEADER;
}

/* The bits of `present` say which of a number's bytes follow, the lowest first. */
static guint64 read_sparse(Input *input, unsigned present)
{
    guint64 value = 0;

    for (unsigned i = 0; i < 4; i++)
        if (present >> i & 1)
            value |= (guint64)*input->at++ << (8 * i);
    return value;
}

/* Appends what the delta's next instruction says: a part of the base, or bytes of its own. */
static bool follow(Input *delta, const GByteArray *base, GByteArray *result)
{
    guint8 instruction = *delta->at++;
    bool copies = instruction & 0x80;

    if (instruction == 0 ||
        delta->end - delta->at < (copies ? __builtin_popcount(instruction) - 1 : instruction))
        return false;
    if (!copies) {
        g_byte_array_append(result, delta->at, instruction);
        delta->at += instruction;
        return true;
    }

    guint64 offset = read_sparse(delta, instruction & 15);
    guint64 size = read_sparse(delta, instruction >> 4 & 7) ?: 0x10000;
    if (offset + size > base->len)
        return false;
    g_byte_array_append(result, base->data + offset, (guint)size);
    return true;
}

/* The object that the delta makes of its base, if it is no larger than `room`; or NULL. */
static GByteArray *apply(const Entry *entry, const GByteArray *base, size_t room)
{
    g_autoptr(GByteArray) bytes = g_byte_array_new();
    g_autoptr(GByteArray) result = g_byte_array_new();
    guint64 base_size = 0, size = 0;

    if (expand(entry->data, NULL, bytes) != (gint64)entry->size || bytes->len == 0)
        return NULL;

    Input delta = {bytes->data, bytes->data + bytes->len};
    if (!read_size(&delta, &base_size, 0) || !read_size(&delta, &size, 0) ||
        base_size != base->len || size > room)
        return NULL;
    while (delta.at < delta.end)
        if (!follow(&delta, base, result) || result->len > size)
            return NULL;
    return result->len == size ? g_steal_pointer(&result) : NULL;
}

static void hash_header(GChecksum *checksum, unsigned type, guint64 size)
{
    char header[32];
    int length = g_snprintf(header, sizeof header, "%s %" G_GUINT64_FORMAT, type_names[type], size);

    g_checksum_update(checksum, (const guchar *)header, length + 1);
}

/* An object, and those of its deltas that have yet to be applied to it. */
typedef struct {
    GByteArray *content;
    const Entry *deltas;
} Base;

static void base_clear(void *data)
{
    g_byte_array_unref(((Base *)data)->content);
}

/* Verifies an entry that is no delta, and then every delta that descends from it. */
static bool verify_family(Pack *pack, const Entry *root)
{
    g_autoptr(GArray) bases = g_array_new(FALSE, FALSE, sizeof(Base));
    Base first = {g_byte_array_new(), root->deltas};

    g_array_set_clear_func(bases, base_clear);
    g_array_append_val(bases, first);
    hash_header(pack->checksum, root->type, root->size);
    if (expand(root->data, pack->checksum, root->deltas ? first.content : NULL) !=
            (gint64)root->size ||
        !checksum_is(pack->checksum, root->id))
        return false;
    pack->verified++;
    for (size_t used = first.content->len; bases->len > 0;) {
        Base *base = &g_array_index(bases, Base, bases->len - 1);
        const Entry *delta = base->deltas;
        Base made = {0};

        if (delta) {
            made = (Base){apply(delta, base->content,
                                GIT_PACK_MEMORY_LIMIT - MIN(used, GIT_PACK_MEMORY_LIMIT)),
                          delta->deltas};
            base->deltas = delta->next;
        }
        if (!base->deltas) {
            used -= base->content->len;
            g_array_remove_index(bases, bases->len - 1);
        }
        if (!delta)
            continue;
        if (!made.content)
            return false;
        g_array_append_val(bases, made);
        used += made.content->len;
        hash_header(pack->checksum, root->type, made.content->len);
        g_checksum_update(pack->checksum, made.content->data, made.content->len);
        if (!checksum_is(pack->checksum, delta->id))
            return false;
        pack->verified++;
    }
    return true;
}

/* Sets *body to the file without the checksum at its end, if that is right. */
static bool open_file(const Pack *pack, GBytes *file, const char *start, size_t least, Input *body)
{
    size_t size;
    const guint8 *data = g_bytes_get_data(file, &size);

    if (size < least + pack->hash || memcmp(data, start, 8) != 0)
        return false;
    *body = (Input){data, data + size - pack->hash};
    g_checksum_update(pack->checksum, data, body->end - data);
    return checksum_is(pack->checksum, body->end);
}

const char *git_pack_fault(GBytes *pack_file, GBytes *index_file, GitHash hash)
{
    g_autoptr(GChecksum) checksum = checksum_new(hash);
    g_autoptr(GArray) entries = g_array_new(FALSE, FALSE, sizeof(Entry));
    g_autoptr(GPtrArray) in_pack = g_ptr_array_new();
    Pack pack = {.hash = hash, .checksum = checksum, .entries = entries, .in_pack = in_pack};
    Input index;

    if (!open_file(&pack, pack_file, "PACK\0\0\0\2", PACK_HEADER, &pack.bytes))
        return "the pack is damaged";
    if (!open_file(&pack, index_file, "\377tOc\0\0\0\2", INDEX_HEADER + hash, &index))
        return "the pack's index is damaged, or not of version 2";

    /* The index ends with the pack's checksum. */
    index.end -= hash;
    if (memcmp(index.end, pack.bytes.end, hash) != 0 || !read_index(&pack, index) ||
        entries->len != big_endian(pack.bytes.at + 8, 4) || !read_entries(&pack))
        return "the index does not describe the pack";
    for (guint i = 0; i < in_pack->len; i++) {
        const Entry *entry = in_pack->pdata[i];

        if (type_names[entry->type] && !verify_family(&pack, entry))
            return "an object in the pack is not what its id says";
    }
    return pack.verified == entries->len ? NULL : "the pack has a circle of deltas";
}
