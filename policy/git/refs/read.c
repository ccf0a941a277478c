#include "policy/git/refs/read.h"

#include <string.h>

#include "policy/git/refs/store.h"

char *git_ref_of_entry(const char *name)
{
    const char *space = strchr(name, ' ');

    return space ? g_strndup(name, space - name) : NULL;
}

bool git_ref_same(const char *name, const char *one, const char *other)
{
    return strchr(name, ' ') ? !*one == !*other : g_str_equal(one, other);
}

char *git_ref_read(const char *git_dir, const char *name)
{
    g_auto(GitStore) store = git_store_open(git_dir);
    g_autofree char *ref = git_ref_of_entry(name);

    if (!ref)
        return git_store_value(&store, name);

    g_autoptr(GPtrArray) lines = git_store_reflog(&store, ref);
    if (!lines)
        return NULL;

    g_autoptr(GPtrArray) names = git_entry_names(ref, lines);
    unsigned position;
    return g_ptr_array_find_with_equal_func(names, name, g_str_equal, &position)
               ? g_strdup_printf("%u %s", position, (char *)lines->pdata[position])
               : g_strdup("");
}

char *git_ref_branch(const char *git_dir)
{
    g_autofree char *head = git_ref_read(git_dir, "HEAD");

    return head && g_str_has_prefix(head, GIT_SYMBOLIC) ? g_strdup(head + strlen(GIT_SYMBOLIC))
                                                        : NULL;
}
