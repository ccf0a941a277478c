#include "policy/rules/variable.h"

#include <fnmatch.h>
#include <string.h>

#include "policy/base/path.h"
#include "policy/base/text.h"
#include "policy/rules/built_in.h"

#define NAME_CHARACTERS G_CSET_A_2_Z G_CSET_a_2_z G_CSET_DIGITS "_"

/* Anything else would make the rule a pattern, or depend on the current directory. */
static bool is_absolute(const char *path)
{
    return path && (*path == '/' || path_below(path, "~"));
}

/* Returns what follows the brace, or NULL. */
static const char *parse(const char *value, char **name, char **usual)
{
    const char *start = value + strlen("${");
    const char *end = start + strspn(start, NAME_CHARACTERS);
    const char *brace = strchr(end, '}');

    *name = g_strndup(start, end - start);
    if (!brace || end == start || g_ascii_isdigit(*start))
        return NULL;
    if (g_str_has_prefix(end, ":-"))
        *usual = g_strndup(end + 2, brace - end - 2);
    return brace == end || is_absolute(*usual) ? brace + 1 : NULL;
}

bool variable_is_valid(const char *value)
{
    g_autofree char *name = NULL;
    g_autofree char *usual = NULL;

    return parse(value, &name, &usual) != NULL;
}

bool variable_is_relative(const char *value)
{
    g_autofree char *name = NULL;
    g_autofree char *usual = NULL;

    parse(value, &name, &usual);
    const char *set = g_getenv(name);
    return set && *set && !is_absolute(set);
}

char *variable_expand(const char *value, char **why)
{
    g_autofree char *name = NULL;
    g_autofree char *usual = NULL;
    const char *rest = parse(value, &name, &usual);
    const char *set = g_getenv(name);
    g_autofree char *path = g_strconcat(is_absolute(set) ? set : usual, rest, NULL);

    if (is_absolute(path))
        return g_steal_pointer(&path);
    *why = g_strdup_printf("$%s is not %s", name, set && *set ? "an absolute path" : "set");
    return NULL;
}

char *variable_usual_place(const char *value)
{
    g_autofree char *name = NULL;
    g_autofree char *usual = NULL;

    if (*value != '$')
        return g_strdup(value);
    const char *rest = parse(value, &name, &usual);
    return usual ? g_strconcat(usual, rest, NULL) : NULL;
}

char *variable_actual_place(const char *value)
{
    static const char *const bases[][2] = {{"~/.cache", "XDG_CACHE_HOME"},
                                           {"~/.config", "XDG_CONFIG_HOME"},
                                           {"~/.local/share", "XDG_DATA_HOME"},
                                           {"~/.local/state", "XDG_STATE_HOME"}};
    g_autofree char *why = NULL;
    g_autofree char *path = *value == '$' ? variable_expand(value, &why) : g_strdup(value);

    for (size_t i = 0; path && i < G_N_ELEMENTS(bases); i++) {
        const char *rest = path_below(path, bases[i][0]);

        if (rest && is_absolute(g_getenv(bases[i][1])))
            return g_build_filename(g_getenv(bases[i][1]), rest, NULL);
    }
    return g_steal_pointer(&path);
}

bool variable_matches(const char *entry, const char *pattern)
{
    if (*entry != *pattern || !strchr(entry, '='))
        return false;

    g_autofree char *name = g_strndup(entry, strcspn(entry, "="));
    return fnmatch(pattern, name, 0) == 0;
}

const char *variable_kind(const char *entry)
{
    static const BuiltIn variables[] = {PROFILE_VARIABLES};

    for (size_t i = 0; i < G_N_ELEMENTS(variables); i++)
        if (variable_matches(entry, variables[i].value))
            return variables[i].verb;
    return "";
}
