#include "policy/git/native.h"

#include <errno.h>
#include <string.h>

#include "policy/base/text.h"
#include "policy/git/disk.h"

/* If there is no such index yet, or one that git refuses, it is validated when it comes. */
static bool read_stored(const char *git_dir, const char *name, GBytes **content, GString *why)
{
    *content = git_file_follow(git_dir, name, POLICY_INDEX_LIMIT);
    if (!*content && errno != ENOENT) {
        g_string_printf(why, "read %s: %s", name, g_strerror(errno));
        return false;
    }
    if (*content && !git_index_has_signature(*content))
        g_clear_pointer(content, g_bytes_unref);
    return true;
}

static bool avoids(GitIndex index, const char *git_dir, const char *const *dirs, GString *why)
{
    g_autoptr(GString) base_name = g_string_new(NULL);
    g_autoptr(GBytes) base = NULL;

    index.avoided = dirs;
    index.base = base_name;
    if (!git_index_allow(&index, why) ||
        (base_name->len > 0 && !read_stored(git_dir, base_name->str, &base, why)))
        return false;
    return !base || git_index_allow(&(GitIndex){base, index.hash, true, .avoided = dirs}, why);
}

bool git_native_allow_index(const GitSite *site, bool own, const GitIndex *index,
                            const char *git_dir, GString *why)
{
    g_autoptr(GPtrArray) dirs = g_ptr_array_new();

    /* Another repository can be moved, so any directory above may become its checkout. */
    for (const GSList *item = site->native; item; item = item->next) {
        const char *in_own = site->git_dir ? path_below(item->data, site->workspace) : NULL;

        for (char *slash = item->data; slash; slash = strchr(slash + 1, '/'))
            if ((slash + 1 == in_own) == own)
                g_ptr_array_add(dirs, slash + 1);
    }
    if (dirs->len == 0)
        return true;
    g_ptr_array_add(dirs, NULL);
    return avoids(*index, git_dir, (const char *const *)dirs->pdata, why);
}

static bool checkout_avoids(const char *top, const char *dir, GString *why)
{
    g_autofree char *git_dir = git_dir_of_checkout(top);
    g_autoptr(GBytes) content = NULL;

    if (git_dir && !read_stored(git_dir, "index", &content, why))
        return false;

    const char *const dirs[] = {path_below(dir, top), NULL};
    return !content ||
           avoids((GitIndex){content, .hash = git_hash_of_repository(git_dir)}, git_dir, dirs, why);
}

bool git_native_add(GitSite *site, const char *dir, GError **error)
{
    g_autoptr(GString) why = g_string_new(NULL);

    if (site->lifted.has[GUARD_NESTED_REPOS])
        return true;
    site->native = g_slist_append(site->native, g_strdup(dir));
    for (const char *slash = dir; slash; slash = strchr(slash + 1, '/')) {
        g_autofree char *top = g_strndup(dir, MAX((size_t)(slash - dir), 1));

        if (!checkout_avoids(top, dir, why))
            return text_fail(error, "check the index of %s: %s", top, why->str);
    }
    return true;
}
