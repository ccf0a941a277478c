#include "launcher/plan/mounts.h"

#include <string.h>

#include "policy/base/path.h"
#include "policy/base/text.h"

static void mount_free(gpointer data)
{
    PlanMount *mount = data;

    g_free(mount->source);
    g_free(mount->target);
    g_free(mount);
}

GPtrArray *mounts_new(void)
{
    return g_ptr_array_new_with_free_func(mount_free);
}

void mounts_append(GPtrArray *mounts, const PlanMount *mount)
{
    PlanMount *copy = g_memdup2(mount, sizeof *mount);

    if (mount->source)
        copy->source = g_string_free(g_string_new_len(mount->source, (gssize)mount->size), FALSE);
    copy->target = g_strdup(mount->target);
    g_ptr_array_add(mounts, copy);
}

void mounts_add(GPtrArray *mounts, MountKind kind, const char *source, const char *target,
                const char *reason)
{
    mounts_append(mounts, &(PlanMount){kind, (char *)source, (char *)target, reason,
                                       source ? strlen(source) : 0});
}

char *mounts_add_symlinks(GPtrArray *mounts, const char *path, const char *reason)
{
    g_autoptr(PathTrace) trace = path_trace("/", path, NULL, NULL);

    for (guint i = 0; i < trace->links->len; i++) {
        g_autofree char *content = g_file_read_link(trace->links->pdata[i], NULL);

        if (content)
            mounts_add(mounts, MOUNT_SYMLINK, content, trace->links->pdata[i], reason);
    }
    return g_strdup(trace->real);
}

const PlanMount *mounts_find(const GPtrArray *mounts, const char *path)
{
    const PlanMount *found = NULL;

    for (guint i = 0; i < mounts->len; i++) {
        const PlanMount *mount = mounts->pdata[i];

        if (path_below(path, mount->target) && (!found || path_below(mount->target, found->target)))
            found = mount;
    }
    return found;
}

bool mounts_any_below(const GPtrArray *mounts, const char *path)
{
    for (guint i = 0; i < mounts->len; i++)
        if (path_below(((const PlanMount *)mounts->pdata[i])->target, path))
            return true;
    return false;
}
