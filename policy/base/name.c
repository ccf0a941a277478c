#include "policy/base/name.h"

static guint name_hash(const void *key)
{
    const Name *name = key;
    guint hash = 2166136261U; /* FNV-1a */

    for (size_t i = 0; i < name->length; i++)
        hash = (hash ^ (unsigned char)name->text[i]) * 16777619U;
    return hash;
}

static gboolean name_equal(const void *first, const void *second)
{
    const Name *a = first;
    const Name *b = second;

    return a->length == b->length && memcmp(a->text, b->text, a->length) == 0;
}

void *name_map_get(GHashTable *map, Name name)
{
    return map ? g_hash_table_lookup(map, &name) : NULL;
}

void name_map_add(GHashTable **map, Name name, void *value)
{
    Name *key = g_malloc(sizeof *key + name.length);

    *key = (Name){memcpy(key + 1, name.text, name.length), name.length};
    if (!*map)
        *map = g_hash_table_new_full(name_hash, name_equal, g_free, NULL);
    g_hash_table_insert(*map, key, value);
}
