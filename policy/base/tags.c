#include "policy/base/tags.h"

#include "policy/base/path.h"

static const char *const TAGS[] = {"pyvenv.cfg", "CACHEDIR.TAG", "meson-private", NULL};

bool tags_include(const char *name)
{
    return g_strv_contains(TAGS, name);
}

bool tags_are_in(const char *dir)
{
    for (const char *const *tag = TAGS; *tag; tag++)
        if (path_type(dir, *tag))
            return true;
    return false;
}
