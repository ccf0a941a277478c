/* One component of a path, used in place: the hot path copies nothing. */
#pragma once

#include <glib.h>
#include <stdbool.h>
#include <string.h>

typedef struct {
    const char *text;
    size_t length;
} Name;

static inline Name name_of(const char *text)
{
    return (Name){text, strlen(text)};
}

static inline bool name_is(Name name, const char *text)
{
    return name.length == strlen(text) && memcmp(name.text, text, name.length) == 0;
}

static inline bool name_starts(Name name, const char *prefix)
{
    return name.length >= strlen(prefix) && memcmp(name.text, prefix, strlen(prefix)) == 0;
}

/* Takes the next component off the front of *path; false when none is left. */
static inline bool name_next(const char **path, Name *name)
{
    const char *start = *path;

    while (*start == '/')
        start++;
    *path = strchrnul(start, '/');
    *name = (Name){start, *path - start};
    return name->length > 0;
}

/*
 * One spelling for all the names that a filesystem which ignores case may take for the same:
 * without case or invisible characters, and with accents decomposed.
 */
char *name_fold(Name name);

/* A map from names. NULL is an empty one; adding makes it, and copies the name. */
void *name_map_get(GHashTable *map, Name name);
void name_map_add(GHashTable **map, Name name, void *value);
