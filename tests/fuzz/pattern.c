/*
 * The input is a path, then a pattern a line. The automaton of all the patterns must agree with
 * trying each by the plain, slow definition.
 */
#include <fnmatch.h>
#include <stdint.h>

#include "policy/rules/pattern.h"

#define INPUT_LIMIT 200 /* the plain definition takes exponential time */
#define DEPTH_LIMIT 8

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static GPtrArray *components(const char *path)
{
    GPtrArray *names = g_ptr_array_new_with_free_func(g_free);
    Name name;

    while (name_next(&path, &name))
        if (!name_is(name, "."))
            g_ptr_array_add(names, g_strndup(name.text, name.length));
    return names;
}

static bool is_any_depth(const char *glob)
{
    return strlen(glob) > 1 && glob[strspn(glob, "*")] == '\0';
}

static bool name_matches(const char *glob, const char *name)
{
    g_autofree char *literal = pattern_literal(glob);

    return literal ? strcmp(literal, name) == 0
                   : strcmp(glob, name) == 0 || fnmatch(glob, name, 0) == 0;
}

static bool matches(char **globs, unsigned glob_count, char **names, unsigned name_count)
{
    if (glob_count == 0 || name_count == 0)
        return glob_count == name_count;
    if (!is_any_depth(*globs))
        return name_matches(*globs, *names) &&
               matches(globs + 1, glob_count - 1, names + 1, name_count - 1);
    return glob_count == 1 || matches(globs + 1, glob_count - 1, names, name_count) ||
           matches(globs, glob_count, names + 1, name_count - 1);
}

static bool pattern_matches(const char *pattern, const GPtrArray *names)
{
    g_autoptr(GPtrArray) globs = components(pattern);
    const char *slash = strchr(pattern, '/');

    if (g_str_has_suffix(pattern, "/"))
        return false;
    if (!slash)
        g_ptr_array_insert(globs, 0, g_strdup("**"));
    return matches((char **)globs->pdata, globs->len, (char **)names->pdata, names->len);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    g_autofree char *text = g_strndup((const char *)data, size);
    g_auto(GStrv) lines = g_strsplit(text ? text : "", "\n", -1);
    g_autoptr(GPtrArray) names = components(lines[0] ? lines[0] : "");

    if (names->len == 0)
        return 0;

    PatternSet *set = pattern_set_new();
    bool small = size <= INPUT_LIMIT && names->len <= DEPTH_LIMIT;
    unsigned expected = 0;
    for (unsigned rank = 1; lines[rank]; rank++) {
        pattern_set_add(set, lines[rank], rank, rank % 2);
        if (small && pattern_matches(lines[rank], names))
            expected = rank;
    }

    PatternCursor cursor;
    unsigned found = 0;
    pattern_cursor_start(&cursor, set);
    for (unsigned i = 0; i < names->len; i++)
        found = pattern_cursor_step(&cursor, name_of(names->pdata[i]), i + 1 < names->len);
    /* Some patterns do not reach into git directories and installed packages. */
    g_assert(found == expected || !small || cursor.in_git_dir || cursor.in_packages);
    pattern_cursor_clear(&cursor);
    pattern_set_free(set);
    return 0;
}
