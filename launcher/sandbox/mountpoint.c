#include "launcher/sandbox/mountpoint.h"

#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

#include "policy/base/open.h"

/* Runs that start together make, and clear away, the same names. */
#define ATTEMPTS 8

static bool describe(int fd, struct statx *st)
{
    unsigned wanted = STATX_TYPE | STATX_MODE | STATX_MNT_ID;

    return statx(fd, "", AT_EMPTY_PATH | AT_STATX_DONT_SYNC, wanted, st) == 0;
}

static bool is_own(const MountPoints *points, const struct statx *st)
{
    for (guint i = 0; i < points->own->len; i++)
        if (g_array_index(points->own, guint64, i) == st->stx_mnt_id)
            return true;
    return false;
}

static bool is_own_fd(const MountPoints *points, int fd)
{
    struct statx st;

    return describe(fd, &st) && is_own(points, &st);
}

/* An earlier run may have closed a directory that the command has to pass through. */
static bool reopen_directory(int fd, const struct statx *st)
{
    if (!S_ISDIR(st->stx_mode) || (st->stx_mode & S_IRWXU) == S_IRWXU)
        return true;
    return chmod(fd_path(fd).text, (st->stx_mode & ALLPERMS) | S_IRWXU) == 0;
}

bool mountpoint_adopt(MountPoints *points, int mount_fd)
{
    struct statx st;

    if (!describe(mount_fd, &st) || !reopen_directory(mount_fd, &st))
        return false;
    guint64 id = st.stx_mnt_id;
    g_array_append_val(points->own, id);
    return true;
}

/* Frees a name. What has content is kept beside it; a symlink or an empty mount point is not. */
static bool put_aside(int dir, const char *name)
{
    g_autofree char *aside = g_strdup_printf("%.200s.displaced-%08x", name, g_random_int());
    struct stat st;

    if (fstatat(dir, name, &st, AT_SYMLINK_NOFOLLOW) < 0)
        return errno == ENOENT;
    if (S_ISDIR(st.st_mode) && unlinkat(dir, name, AT_REMOVEDIR) == 0)
        return true;
    if ((S_ISLNK(st.st_mode) || st.st_size == 0) && unlinkat(dir, name, 0) == 0)
        return true;
    return renameat(dir, name, dir, aside) == 0 || errno == ENOENT;
}

static bool make_name(const MountPoints *points, int dir, const char *name, bool is_dir)
{
    if (!is_own_fd(points, dir)) {
        errno = ENOENT;
        return false;
    }
    int result = is_dir ? mkdirat(dir, name, 0755) : mknodat(dir, name, S_IFREG | 0600, 0);
    return result == 0 || errno == EEXIST;
}

static Fd open_step(const MountPoints *points, int dir, const char *name, bool is_dir)
{
    for (int attempt = 0; attempt < ATTEMPTS; attempt++) {
        g_auto(Fd) fd = openat(dir, name, O_PATH | O_NOFOLLOW | O_CLOEXEC);
        struct statx st;

        if (fd < 0 && errno == ENOENT && make_name(points, dir, name, is_dir))
            continue;
        if (fd < 0 || !describe(fd, &st))
            return -1;
        if (!is_own(points, &st)) {
            errno = is_dir ? ENOTDIR : EISDIR;
            return S_ISDIR(st.stx_mode) == is_dir ? g_steal_fd(&fd) : -1;
        }
        if (is_dir ? S_ISDIR(st.stx_mode) : S_ISREG(st.stx_mode))
            return reopen_directory(fd, &st) ? g_steal_fd(&fd) : -1;
        if (!put_aside(dir, name))
            return -1;
    }
    errno = EBUSY;
    return -1;
}

Fd mountpoint_open(const MountPoints *points, const char *path, bool is_dir)
{
    g_auto(GStrv) names = g_strsplit(path, "/", 0);
    Fd fd = fcntl(points->root, F_DUPFD_CLOEXEC, 0);

    for (char **name = names; *name && fd >= 0; name++) {
        if (**name == '\0')
            continue;
        g_auto(Fd) dir = fd;
        if (strcmp(*name, "..") == 0) {
            errno = EINVAL;
            return -1;
        }
        fd = open_step(points, dir, *name, is_dir || name[1]);
    }
    return fd;
}

bool mountpoint_copy_modes(const MountPoints *points, const char *path)
{
    for (const char *end = strchr(path + 1, '/'); end; end = strchr(end + 1, '/')) {
        g_autofree char *dir = g_strndup(path, end - path);
        g_auto(Fd) fd = mountpoint_open(points, dir, true);
        struct statx made;
        struct stat host;

        if (fd < 0 || !describe(fd, &made))
            return false;
        if (is_own(points, &made) && !(made.stx_attributes & STATX_ATTR_MOUNT_ROOT) &&
            stat(dir, &host) == 0 &&
            chmod(fd_path(fd).text, (host.st_mode & ALLPERMS) | S_IRWXU) < 0)
            return false;
    }
    return true;
}

bool mountpoint_symlink(const MountPoints *points, const char *path, const char *content)
{
    g_autofree char *parent = g_path_get_dirname(path);
    g_autofree char *name = g_path_get_basename(path);
    g_auto(Fd) dir = mountpoint_open(points, parent, true);

    if (dir < 0)
        return false;
    if (!is_own_fd(points, dir))
        return faccessat(dir, name, F_OK, AT_SYMLINK_NOFOLLOW) == 0;
    for (int attempt = 0; attempt < ATTEMPTS; attempt++) {
        char present[PATH_MAX] = "";

        if (symlinkat(content, dir, name) == 0)
            return true;
        if (errno != EEXIST)
            return false;
        if (readlinkat(dir, name, present, sizeof present - 1) > 0 && strcmp(present, content) == 0)
            return true;
        if (!put_aside(dir, name))
            return false;
    }
    errno = EBUSY;
    return false;
}
