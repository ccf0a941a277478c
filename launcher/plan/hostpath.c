#include "launcher/plan/hostpath.h"

#include <glob.h>
#include <string.h>

#include "policy/base/path.h"
#include "policy/base/text.h"

char *hostpath_absolute(const char *path)
{
    g_autofree char *here = path[0] == '/' ? g_strdup("/") : g_get_current_dir();

    return g_build_filename(here, path, NULL);
}

char *hostpath_resolve_here(const char *path)
{
    g_autofree char *absolute = hostpath_absolute(path);

    return path_resolve("/", absolute);
}

char *hostpath_expand(const char *value, const char *home, const char *base)
{
    const char *in_home = path_below(value, "~");

    if (in_home)
        return g_build_filename(home, in_home, NULL);
    return value[0] == '/' ? g_strdup(value) : g_build_filename(base, value, NULL);
}

GStrv hostpath_glob(const char *base, const char *pattern)
{
    g_autoptr(GString) whole = g_string_new(NULL);
    glob_t found = {0};

    for (const char *c = base; *c && strcmp(base, "/") != 0; c++)
        g_string_append_printf(whole, "%s%c", strchr("*?[]{},\\", *c) ? "\\" : "", *c);
    g_string_append_printf(whole, "/%s", pattern + (*pattern == '/'));

    bool any = glob(whole->str, GLOB_BRACE, NULL, &found) == 0;
    GStrv paths = any ? g_strdupv(found.gl_pathv) : g_new0(char *, 1);
    globfree(&found);
    return paths;
}

char *hostpath_in_home(const char *path, const char *home)
{
    const char *variable = g_getenv("HOME");

    if (path[0] != '/')
        return NULL;
    g_autofree char *plain = g_canonicalize_filename(path, "/");
    g_autofree char *written =
        g_canonicalize_filename(variable && *variable ? variable : home, "/");
    const char *rest = path_below(plain, home) ?: path_below(plain, written);
    return rest ? g_build_filename(home, rest, NULL) : NULL;
}
