#include "launcher/sandbox/tree.h"

#include <fcntl.h>
#include <sys/syscall.h>

Fd tree_new(const char *type, const char *const *options, unsigned attributes)
{
    g_auto(Fd) context = (int)syscall(SYS_fsopen, type, FSOPEN_CLOEXEC);

    if (context < 0)
        return -1;
    for (; *options; options += 2)
        if (syscall(SYS_fsconfig, context, options[1] ? FSCONFIG_SET_STRING : FSCONFIG_SET_FLAG,
                    options[0], options[1], 0) < 0)
            return -1;
    if (syscall(SYS_fsconfig, context, FSCONFIG_CMD_CREATE, NULL, NULL, 0) < 0)
        return -1;
    return (int)syscall(SYS_fsmount, context, FSMOUNT_CLOEXEC, attributes);
}

Fd tree_new_tmpfs(const char *mode)
{
    const char *const options[] = {"source", "tmpfs", "mode", mode, NULL};

    return tree_new("tmpfs", options, TREE_PLAIN);
}

Fd tree_bind(int dir, const char *path, unsigned attributes)
{
    /* Private, or what the host mounts later would appear inside without the attributes. */
    struct mount_attr change = {.attr_set = attributes, .propagation = MS_PRIVATE};
    g_auto(Fd) tree = (int)syscall(SYS_open_tree, dir, path,
                                   OPEN_TREE_CLONE | O_CLOEXEC | AT_RECURSIVE | AT_EMPTY_PATH);

    if (tree < 0 || syscall(SYS_mount_setattr, tree, "", AT_EMPTY_PATH | AT_RECURSIVE, &change,
                            sizeof change) < 0)
        return -1;
    return g_steal_fd(&tree);
}

bool tree_attach(int tree, int dir, const char *path)
{
    return tree >= 0 && syscall(SYS_move_mount, tree, "", dir, path,
                                MOVE_MOUNT_F_EMPTY_PATH | MOVE_MOUNT_T_EMPTY_PATH) == 0;
}

bool tree_seal(int mount_fd)
{
    struct mount_attr change = {.attr_set = MOUNT_ATTR_RDONLY};

    return syscall(SYS_mount_setattr, mount_fd, "", AT_EMPTY_PATH, &change, sizeof change) == 0;
}

Fd tree_open_fuse_device(GError **error)
{
    Fd fd = open("/dev/fuse", O_RDWR | O_CLOEXEC);

    if (fd < 0)
        text_fail_errno(error, "open /dev/fuse");
    return fd;
}

Fd tree_new_fuse(Fd *fuse_fd, GError **error)
{
    /* The kernel takes only a descriptor that was opened in the user namespace that mounts. */
    *fuse_fd = tree_open_fuse_device(error);
    if (*fuse_fd < 0)
        return -1;

    g_autofree char *fd = g_strdup_printf("%d", *fuse_fd);
    g_autofree char *uid = g_strdup_printf("%u", geteuid());
    g_autofree char *gid = g_strdup_printf("%u", getegid());
    const char *const options[] = {"source",   "wsfs",     "subtype", "wsfs",    "fd",
                                   fd,         "rootmode", "40000",   "user_id", uid,
                                   "group_id", gid,        NULL};
    Fd tree = tree_new("fuse", options, TREE_PLAIN);
    if (tree < 0)
        text_fail_errno(error, "mount the FUSE view");
    return tree;
}

bool tree_unseal(int mount_fd)
{
    struct mount_attr change = {.attr_clr = MOUNT_ATTR_RDONLY};

    return syscall(SYS_mount_setattr, mount_fd, "", AT_EMPTY_PATH, &change, sizeof change) == 0;
}
