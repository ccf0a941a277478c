#include "policy/git/format/index.h"

#include <stdint.h>
#include <string.h>
#include <sys/stat.h>

#include "policy/git/format/config.h"
#include "policy/git/format/pointer.h"
#include "policy/git/format/span.h"

#define HEADER_SIZE 12
#define STAT_SIZE 40 /* of an entry's fields before its object id */
#define MODE_OFFSET 24
#define FLAG_EXTENDED 0x4000U
#define FLAG_STAGE 0x3000U
#define EXTENDED_SKIP_WORKTREE 0x4000U
#define NAME_MASK 0xfffU
#define MODE_DIGITS 6
#define MODE_SUBMODULE 0160000U

typedef struct {
    const GitIndex *index;
    GitHash hash;
    const uint8_t *start;
    uint32_t version, count;
    Span rest;        /* after the header, without the checksum */
    uint64_t *digest; /* of the entries so far; or NULL */
    bool has_nameless;
    const uint8_t *base; /* its id; NULL unless the index is split */
    GString *name;       /* of the last entry */
    GString *why;
} Reader;

static void reader_clear(Reader *reader)
{
    g_string_free(reader->name, TRUE);
    g_string_free(reader->why, TRUE);
}
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Reader, reader_clear)

static const char *take_string(Span *span)
{
    const uint8_t *nul = memchr(span->at, '\0', span_left(span));

    return nul ? (const char *)span_take(span, (size_t)(nul - span->at) + 1) : NULL;
}

static uint32_t number_at(const uint8_t *at)
{
    return (uint32_t)big_endian(at, 4);
}

bool git_index_path_is_safe(const char *path, bool is_dir)
{
    for (;;) {
        size_t length = (size_t)(strchrnul(path, '/') - path);

        if (length == 0 ||
            (*path == '.' && (length == 1 || (length == 2 && path[1] == '.') ||
                              (length == 4 && !g_ascii_strncasecmp(path, ".git", 4)))))
            return false;
        if (!path[length])
            return !is_dir;
        path += length + 1;
        if (!*path)
            return is_dir;
    }
}

/* Case is ignored, as the filesystem may ignore it. */
static bool is_within(const char *path, const char *dir, size_t length)
{
    return g_ascii_strncasecmp(path, dir, length) == 0 && (!path[length] || path[length] == '/');
}

/* What the entry is called, if it is or may turn into a submodule in `dir`; else NULL. */
static const char *submodule_in(const Reader *reader, const char *dir, const char *path,
                                uint32_t mode)
{
    bool inside = is_within(path, dir, strlen(dir));

    if (S_ISDIR(mode))
        return inside || is_within(dir, path, strlen(path) - 1) ? "sparse directory" : NULL;
    if (inside && (mode & S_IFMT) == MODE_SUBMODULE)
        return "submodule";
    return inside && reader->index->shared ? "split index entry" : NULL;
}

static bool allow_place(Reader *reader, const char *path, uint32_t mode)
{
    for (const char *const *dir = reader->index->avoided; dir && *dir; dir++) {
        const char *kind = submodule_in(reader, *dir, path, mode);

        if (kind) {
            g_string_printf(reader->why, "%s '%.110s' overlaps a native path", kind, path);
            return false;
        }
    }
    return true;
}

static bool allow_path(Reader *reader, const char *path, uint32_t mode)
{
    /* A split index gives the paths of its base other modes. */
    if (git_index_path_is_safe(path, S_ISDIR(mode)) && !(S_ISDIR(mode) && reader->index->shared))
        return allow_place(reader, path, mode);
    g_string_printf(reader->why, "index entry '%.140s'", path);
    return false;
}

/* FNV-1a, a word at a time. */
static void add_to_digest(uint64_t *digest, const void *data, size_t size)
{
    for (size_t done = 0; done < size; done += sizeof *digest) {
        uint64_t word = 0;

        memcpy(&word, (const char *)data + done, MIN(size - done, sizeof word));
        *digest = (*digest ^ word) * 0x100000001b3ULL;
        *digest ^= *digest >> 29;
    }
}

/* A thread that `starts_block` with this entry does not know the name before. */
static bool read_entry(Reader *reader, Span *span, bool starts_block)
{
    const uint8_t *entry = span_take(span, STAT_SIZE + reader->hash + 2);
    GString *name = reader->name;

    if (!entry)
        return false;

    unsigned flags = (unsigned)big_endian(span->at - 2, 2);
    if ((flags & FLAG_EXTENDED) && !span_take(span, 2))
        return false;

    /* Version 4 says how much to drop from the end of the name before. */
    uint64_t drop = reader->version < 4 ? name->len : span_take_varint(span);
    if (drop > name->len || (starts_block && drop < name->len))
        return false;
    g_string_truncate(name, name->len - drop);

    const char *text = take_string(span);
    if (!text)
        return false;
    g_string_append(name, text);
    if ((flags & NAME_MASK) != MIN(name->len, NAME_MASK))
        return false;
    if (reader->version < 4 && !span_take(span, (size_t)(entry - span->at) % 8))
        return false;

    uint32_t mode = number_at(entry + MODE_OFFSET);
    if (reader->index->paths && reader->index->paths->len < reader->count && name->len > 0)
        g_ptr_array_add(reader->index->paths, g_strdup(name->str));
    if (reader->digest) {
        add_to_digest(reader->digest, &mode, sizeof mode);
        add_to_digest(reader->digest, entry + STAT_SIZE,
                      reader->hash + (flags & FLAG_EXTENDED ? 4 : 2));
        add_to_digest(reader->digest, name->str, name->len);
    }
    reader->has_nameless |= name->len == 0;
    return (name->len == 0 && !S_ISDIR(mode)) || allow_path(reader, name->str, mode);
}

static bool read_block(Reader *reader, Span *span, uint32_t count)
{
    for (uint32_t i = 0; i < count; i++)
        if (!read_entry(reader, span, i == 0))
            return false;
    return true;
}

/* Threads read the blocks that this table lists, which must be the same entries again. */
static bool read_offset_table(Reader *reader, Span table, Span entries)
{
    const uint8_t *version = span_take(&table, 4);

    if (!version || number_at(version) != 1)
        return false;
    g_string_truncate(reader->name, 0);
    for (const uint8_t *row; (row = span_take(&table, 8));)
        if (number_at(row) != (size_t)(entries.at - reader->start) ||
            !read_block(reader, &entries, number_at(row + 4)))
            return false;
    return span_left(&table) == 0 && span_left(&entries) == 0;
}

/* `git checkout -m` makes entries of these: a path, three modes, and an id for each but 0. */
static bool read_resolve_undo(Reader *reader, Span span)
{
    while (span_left(&span) > 0) {
        const char *path = take_string(&span);
        size_t ids = 0;

        if (!path)
            return false;
        for (int stage = 0; stage < 3; stage++) {
            const char *mode = take_string(&span);

            if (!mode || !*mode || mode[strspn(mode, "01234567")] || strlen(mode) > MODE_DIGITS)
                return false;

            uint32_t bits = (uint32_t)g_ascii_strtoull(mode, NULL, 8);
            if (!allow_path(reader, path, bits))
                return false;
            ids += bits != 0;
        }
        if (!span_take(&span, ids * reader->hash))
            return false;
    }
    return true;
}

/* Git names each nameless entry from the base, or gives up. An id of zeros stands for no base. */
static bool read_link(Reader *reader, Span span)
{
    static const uint8_t zeros[GIT_HASH_SHA256];
    const uint8_t *id = span_take(&span, reader->hash);

    reader->base = id && !reader->index->shared && memcmp(id, zeros, reader->hash) != 0 ? id : NULL;
    return id != NULL;
}

static bool read_extension(Reader *reader, Span *span, Span entries)
{
    const uint8_t *header = span_take(span, 8);
    const uint8_t *data = header ? span_take(span, number_at(header + 4)) : NULL;
    Span body = {data, span->at, false};

    if (!data)
        return false;
    if (memcmp(header, "IEOT", 4) == 0)
        return read_offset_table(reader, body, entries);
    if (memcmp(header, "REUC", 4) == 0)
        return read_resolve_undo(reader, body);
    return memcmp(header, "link", 4) != 0 || read_link(reader, body);
}

/*
 * With threads, git looks for the offset of the extensions at a fixed distance from the end, even
 * if that is in the middle of something else. It is followed by an id of `id_size` bytes.
 */
static bool end_marker_agrees(const Reader *reader, Span entries, const uint8_t *end,
                              size_t id_size)
{
    size_t size = 12 + id_size;

    if ((size_t)(end - entries.at) < size)
        return true;

    const uint8_t *marker = end - size;
    return memcmp(marker, "EOIE", 4) != 0 || number_at(marker + 4) != 4 + id_size ||
           number_at(marker + 8) == (size_t)(entries.end - reader->start);
}

static bool read_index(Reader *reader, Span span)
{
    Span entries = span;

    if (reader->version < 2 || reader->version > 4 || !read_block(reader, &span, reader->count))
        return false;
    entries.end = span.at;
    while (span_left(&span) > 0)
        if (!read_extension(reader, &span, entries))
            return false;
    return end_marker_agrees(reader, entries, span.end, GIT_HASH_SHA1) &&
           end_marker_agrees(reader, entries, span.end, reader->hash) &&
           (!reader->has_nameless || reader->base || allow_path(reader, "", S_IFREG));
}

bool git_index_has_signature(GBytes *content)
{
    return g_bytes_get_size(content) >= 4 &&
           memcmp(g_bytes_get_data(content, NULL), "DIRC", 4) == 0;
}

/* The signature is not looked at. The checksum proves nothing, and git does not verify it. */
static bool reader_start(Reader *reader, const GitIndex *index)
{
    size_t size;
    const uint8_t *data = g_bytes_get_data(index->content, &size);
    GitHash hash = index->hash;
    const char *why = hash ? "not valid as a git index" : "the object format is unclear";

    *reader = (Reader){index, hash, data, .name = g_string_new(NULL), .why = g_string_new(why)};
    if (!hash || size < HEADER_SIZE + hash)
        return false;
    reader->version = number_at(data + 4);
    reader->count = number_at(data + 8);
    reader->rest = span_at(data + HEADER_SIZE, size - HEADER_SIZE - hash);
    return true;
}

bool git_index_allow(const GitIndex *index, GString *why)
{
    g_auto(Reader) reader;
    bool allowed = reader_start(&reader, index) && git_index_has_signature(index->content) &&
                   read_index(&reader, reader.rest);

    if (why)
        g_string_assign(why, allowed ? "" : reader.why->str);
    if (allowed && index->base && reader.base)
        git_append_id(g_string_append(index->base, "sharedindex."), reader.base, reader.hash);
    return allowed;
}

guint64 git_index_digest(GBytes *content, GitHash hash)
{
    const GitIndex index = {content, .hash = hash};
    uint64_t digest = 1;
    g_auto(Reader) reader;

    if (!reader_start(&reader, &index))
        return 0;
    reader.digest = &digest;
    if (!read_block(&reader, &reader.rest, reader.count))
        return 0;

    /* The entries of a split index mean nothing without its base, and what they replace there. */
    for (const uint8_t *header; (header = span_take(&reader.rest, 8));) {
        const uint8_t *data = span_take(&reader.rest, number_at(header + 4));

        if (data && memcmp(header, "link", 4) == 0)
            add_to_digest(&digest, data, number_at(header + 4));
    }
    return digest | 1;
}

/* Rewriting. */

static void append_short(GByteArray *out, unsigned number)
{
    g_byte_array_append(out, (const uint8_t[]){(uint8_t)(number >> 8), (uint8_t)number}, 2);
}

/* The entry that was just read, with these extended flags. */
static void append_entry(GByteArray *out, const Reader *reader, Span entry, unsigned extended)
{
    static const uint8_t zeros[8];
    size_t start = out->len;
    const uint8_t *fixed = span_take(&entry, STAT_SIZE + reader->hash);
    unsigned flags = (unsigned)big_endian(span_take(&entry, 2), 2);

    span_take(&entry, flags & FLAG_EXTENDED ? 2 : 0);
    g_byte_array_append(out, fixed, STAT_SIZE + reader->hash);
    append_short(out, extended ? flags | FLAG_EXTENDED : flags & ~FLAG_EXTENDED);
    if (extended)
        append_short(out, extended);
    g_byte_array_append(out, entry.at,
                        (guint)(reader->version < 4 ? reader->name->len : span_left(&entry)));
    if (reader->version < 4)
        g_byte_array_append(out, zeros, (guint)(8 - (out->len - start) % 8));
}

/* Two extensions hold offsets, which no longer fit. Git does without them. */
static bool append_extensions(GByteArray *out, Span span)
{
    for (const uint8_t *header; (header = span_take(&span, 8));) {
        if (!span_take(&span, number_at(header + 4)))
            return false;
        if (memcmp(header, "IEOT", 4) != 0 && memcmp(header, "EOIE", 4) != 0)
            g_byte_array_append(out, header, (guint)(span.at - header));
    }
    return span_left(&span) == 0;
}

static void append_checksum(GByteArray *out, GitHash hash)
{
    g_autoptr(GChecksum) sum = git_checksum_new(hash);
    uint8_t digest[GIT_HASH_SHA256];
    gsize size = sizeof digest;

    g_checksum_update(sum, out->data, out->len);
    g_checksum_get_digest(sum, digest, &size);
    g_byte_array_append(out, digest, (guint)size);
}

GBytes *git_index_set_skipped(GBytes *content, GitHash hash, bool skipped, GitIndexChoice chooses,
                              void *data)
{
    const GitIndex index = {content, .hash = hash};
    g_autoptr(GByteArray) out = g_byte_array_new();
    bool has_changed = false, has_extended = false;
    g_auto(Reader) reader;

    if (!reader_start(&reader, &index) || !git_index_has_signature(content))
        return NULL;

    Span span = reader.rest;
    const GString *name = reader.name;
    g_byte_array_append(out, reader.start, HEADER_SIZE);
    for (uint32_t count = reader.count; count > 0; count--) {
        const uint8_t *entry = span.at;

        if (!read_entry(&reader, &span, false))
            return NULL;

        const uint8_t *at_flags = entry + STAT_SIZE + hash;
        unsigned flags = (unsigned)big_endian(at_flags, 2);
        unsigned extended = flags & FLAG_EXTENDED ? (unsigned)big_endian(at_flags + 2, 2) : 0;
        bool is_plain =
            name->len > 0 && !(flags & FLAG_STAGE) && !S_ISDIR(number_at(entry + MODE_OFFSET));
        if (is_plain && skipped == !(extended & EXTENDED_SKIP_WORKTREE) &&
            chooses(name->str, data)) {
            extended ^= EXTENDED_SKIP_WORKTREE;
            has_changed = true;
        }
        has_extended |= extended != 0;
        append_entry(out, &reader, (Span){entry, span.at, false}, extended);
    }
    if (!has_changed || !append_extensions(out, span))
        return NULL;
    /* As git chooses between these two. */
    if (reader.version < 4)
        out->data[7] = has_extended ? 3 : 2;
    append_checksum(out, hash);
    return g_byte_array_free_to_bytes(g_steal_pointer(&out));
}

/* The repository's hash. */

static bool is_set_to(const GitConfig *config, const char *key, const char *value)
{
    const GitSetting *setting = git_config_find(config, key);

    return setting && g_strcmp0(setting->value, value) == 0;
}

GitHash git_hash_of_config(GBytes *content)
{
    g_autoptr(GString) text = g_string_ascii_down(git_text_of(content));

    if (!memmem(text->str, text->len, "objectformat", strlen("objectformat")))
        return GIT_HASH_SHA1;

    g_autoptr(GitConfig) config = git_config_parse(content);
    if (!config->valid)
        return GIT_HASH_UNKNOWN;
    if (!git_config_find(config, "extensions.objectformat") ||
        is_set_to(config, "extensions.objectformat", "sha1"))
        return GIT_HASH_SHA1;
    /* Without a version git ignores the extensions. */
    return is_set_to(config, "extensions.objectformat", "sha256") &&
                   is_set_to(config, "core.repositoryformatversion", "1")
               ? GIT_HASH_SHA256
               : GIT_HASH_UNKNOWN;
}
