#include "launcher/sandbox/cache.h"

#include <fcntl.h>
#include <sys/file.h>

#include "launcher/sandbox/tree.h"
#include "policy/base/open.h"

/* An upper layer can serve one mount at a time, so a run takes the first that is free. */
static Fd claim_layer(const char *layers, const char *dir, Fd *lock)
{
    g_auto(Fd) root = open_real("/", O_PATH);
    g_autofree char *digest = store_digest(dir);

    for (unsigned number = 1;; number++) {
        g_autofree char *path = g_strdup_printf("%s/%s-%u", layers + 1, digest, number);
        g_auto(Fd) layer = open_made_dir(root, path, 0700);

        fd_clear(lock);
        *lock = layer < 0 ? -1 : open_beneath(layer, "lock", O_RDWR | O_CREAT, 0600);
        if (*lock >= 0 && flock(*lock, LOCK_EX | LOCK_NB) == 0)
            return g_steal_fd(&layer);
        if (*lock < 0 || errno != EWOULDBLOCK)
            return -1;
    }
}

static Fd overlay(int lower, const char *layers, const char *dir)
{
    g_auto(Fd) lock = -1;
    g_auto(Fd) layer = claim_layer(layers, dir, &lock);
    g_auto(Fd) upper = layer < 0 ? -1 : open_made_dir(layer, "upper", 0700);
    g_auto(Fd) work = upper < 0 ? -1 : open_made_dir(layer, "work", 0700);
    const FdPath paths[] = {fd_path(lower), fd_path(upper), fd_path(work)};
    const char *const options[] = {"lowerdir",    paths[0].text, "upperdir",
                                   paths[1].text, "workdir",     paths[2].text,
                                   "userxattr",   NULL,          NULL};
    Fd tree = work < 0 ? -1 : tree_new("overlay", options, TREE_PLAIN);

    if (tree >= 0)
        g_steal_fd(&lock);
    return tree;
}

Fd cache_new_tree(const Workspace *workspace, int view, const char *dir)
{
    g_auto(Fd) lower = open_beneath(view, dir + 1, O_PATH | O_DIRECTORY, 0);
    Fd tree = lower < 0 ? -1 : overlay(lower, workspace->caches, dir);

    /* The kernel takes no upper layer on NFS, FUSE or another overlay. */
    return tree < 0 && lower >= 0 && errno == EINVAL ? overlay(lower, workspace->local_caches, dir)
                                                     : tree;
}
