#include "policy/base/name.h"

char *name_fold(Name name)
{
    g_autofree char *lower = g_ascii_strdown(name.text, (gssize)name.length);

    if (g_str_is_ascii(lower) || !g_utf8_validate(lower, -1, NULL))
        return g_steal_pointer(&lower);

    /* Windows compares capitals, so a dotless i is an i there. */
    g_autoptr(GString) capitals = g_string_new(NULL);
    for (const char *at = lower; *at; at = g_utf8_next_char(at))
        if (g_unichar_type(g_utf8_get_char(at)) != G_UNICODE_FORMAT)
            g_string_append_unichar(capitals, g_unichar_toupper(g_utf8_get_char(at)));

    g_autofree char *folded = g_utf8_casefold(capitals->str, -1);
    return g_utf8_normalize(folded, -1, G_NORMALIZE_NFD);
}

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
