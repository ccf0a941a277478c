/* Any bytes as each of the files that hold refs: reading is safe, and what is written reads back.
 */
#include <stdint.h>

#include "policy/git/format/reflog.h"
#include "policy/git/format/refs.h"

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

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    g_autoptr(GBytes) content = g_bytes_new_static(data, size);
    g_autoptr(GHashTable) packed = git_packed_refs_parse(content, GIT_HASH_SHA1);
    g_autoptr(GHashTable) table = git_reftable_parse(content, GIT_HASH_SHA1);
    g_autoptr(GHashTable) wide_table = git_reftable_parse(content, GIT_HASH_SHA256);
    g_autoptr(GPtrArray) entries = git_reflog_parse(content);
    g_auto(GStrv) tables = git_reftable_list_parse(content);

    g_assert(!table || !wide_table);
    for (char **name = tables; name && *name; name++)
        g_assert(!strchr(*name, '/'));
    if (packed) {
        set_packed(content, packed, "0123456789012345678901234567890123456789");
        set_packed(content, packed, NULL);
    }
    if (entries)
        rewrite_reflog(entries);
    return 0;
}
