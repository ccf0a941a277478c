/*
 * Any bytes as each of the files that hold refs, and as a request to move some: reading is safe,
 * and what is written reads back.
 */
#include <stdint.h>

#include "policy/git/format/moves.h"
#include "policy/git/format/reflog.h"
#include "policy/git/format/refs.h"
#include "policy/git/format/reftable.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static void set_packed(GBytes *content, GHashTable *before, const char *id)
{
    g_autoptr(GBytes) changed = git_packed_refs_set(content, GIT_HASH_SHA1, "refs/stash", id);
    g_autoptr(GHashTable) after = git_packed_refs_parse(changed, GIT_HASH_SHA1);
    GHashTableIter iter;
    void *name, *value;

    g_assert(after && g_strcmp0(g_hash_table_lookup(after, "refs/stash"), id) == 0);
    g_hash_table_remove(before, "refs/stash");
    g_assert(g_hash_table_size(after) == g_hash_table_size(before) + (id != NULL));
    for (g_hash_table_iter_init(&iter, before); g_hash_table_iter_next(&iter, &name, &value);)
        g_assert(g_strcmp0(g_hash_table_lookup(after, name), value) == 0);
}

static void rewrite_reflog(const GPtrArray *entries)
{
    g_autoptr(GBytes) content = git_reflog_format(entries);
    g_autoptr(GPtrArray) again = git_reflog_parse(content);

    g_assert(again && again->len == entries->len);
    for (unsigned i = 0; i < entries->len; i++)
        g_assert(g_str_equal(again->pdata[i], entries->pdata[i]));
}

static GHashTable *read_table(GBytes *table, GitHash hash, ReftableSection section,
                              const char *only)
{
    g_autoptr(GHashTable) records = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, g_free);

    return git_reftable_read(table, hash, section, only, records) ? g_steal_pointer(&records)
                                                                  : NULL;
}

/* In a table that passes a scan, a seek finds the same. In any other it ends. */
static void seek_in_table(GBytes *table, GitHash hash, ReftableSection section)
{
    g_autoptr(GHashTable) all = read_table(table, hash, section, NULL);
    g_autoptr(GHashTable) stash = read_table(table, hash, section, GIT_STASH);
    g_autoptr(GList) keys = all ? g_hash_table_get_keys(all) : NULL;

    for (const GList *key = keys; key; key = key->next) {
        size_t length = strlen(key->data) - (section == REFTABLE_LOGS ? REFTABLE_LOG_SUFFIX : 0);
        g_autofree char *name = g_strndup(key->data, length);
        g_autoptr(GHashTable) found = read_table(table, hash, section, name);

        g_assert(found && g_strcmp0(g_hash_table_lookup(found, key->data),
                                    g_hash_table_lookup(all, key->data)) == 0);
    }
}

static void write_table(const GPtrArray *entries, const char *id)
{
    g_autoptr(GPtrArray) none = g_ptr_array_new();
    g_autoptr(GBytes) table =
        git_reftable_format(&(ReftableUpdate){GIT_HASH_SHA1, 1, GIT_STASH, id, none, entries});
    g_autoptr(GHashTable) log =
        table ? read_table(table, GIT_HASH_SHA1, REFTABLE_LOGS, NULL) : NULL;

    g_assert(!table || (log && g_hash_table_size(log) == entries->len));
}

static void repeat_request(GBytes *request)
{
    g_autoptr(GPtrArray) moves = git_moves_parse_request(request);
    g_autoptr(GBytes) again = moves ? git_moves_format_request(moves) : NULL;
    g_autoptr(GPtrArray) one = git_moves_new();

    g_assert(!moves || g_bytes_equal(request, again));
    git_moves_add(one, "/", "HEAD", "", "");
    git_moves_parse_reply(request, one);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    g_autoptr(GBytes) content = g_bytes_new_static(data, size);
    g_autoptr(GHashTable) packed = git_packed_refs_parse(content, GIT_HASH_SHA1);
    g_autofree char *found = git_packed_refs_find(content, GIT_HASH_SHA1, GIT_STASH);
    g_autoptr(GPtrArray) entries = git_reflog_parse(content);
    g_auto(GStrv) tables = git_reftable_list_parse(content);

    repeat_request(content);
    for (ReftableSection section = REFTABLE_REFS; section <= REFTABLE_LOGS; section++) {
        seek_in_table(content, GIT_HASH_SHA1, section);
        seek_in_table(content, GIT_HASH_SHA256, section);
    }
    for (char **name = tables; name && *name; name++)
        g_assert(!strchr(*name, '/'));
    if (packed) {
        set_packed(content, packed, "0123456789012345678901234567890123456789");
        set_packed(content, packed, NULL);
    }
    rewrite_reflog(entries);
    write_table(entries, NULL);
    write_table(entries, "");
    return 0;
}
