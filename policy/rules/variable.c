#include "policy/rules/variable.h"

#include <string.h>

#include "policy/base/path.h"
#include "policy/base/text.h"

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
