#include "policy/base/open.h"

#include <fcntl.h>
#include <limits.h>
#include <linux/openat2.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/syscall.h>

static Fd open_short(int base, const char *path, int flags, unsigned mode, unsigned resolve)
{
    struct open_how how = {
        .flags = (unsigned)(flags | O_CLOEXEC | O_NOFOLLOW),
        .mode = mode,
        .resolve = RESOLVE_NO_SYMLINKS | resolve,
    };
    int result = sys(syscall(SYS_openat2, base, *path ? path : ".", &how, sizeof how));

    /* Our paths hold no "..", so the host has moved the file away just as it was found. */
    return result == -EXDEV && !(resolve & RESOLVE_NO_XDEV) ? sys_fail(ENOENT) : result;
}

/* A path too long for the kernel is opened in parts. */
static Fd open_parts(int base, const char *path, int flags, unsigned mode, unsigned resolve)
{
    int dir = base;

    for (size_t left = strlen(path);; resolve = RESOLVE_BENEATH) {
        const char *slash = left < PATH_MAX ? NULL : memrchr(path, '/', PATH_MAX);
        g_autofree char *part = slash ? g_strndup(path, (size_t)(slash - path)) : NULL;
        int next = part ? open_short(dir, part, O_PATH | O_DIRECTORY, 0, resolve)
                        : open_short(dir, path, flags, mode, resolve);

        /* Not close(): ThreadSanitizer cannot tell a notifier's descriptors from the workers'. */
        if (dir != base)
            syscall(SYS_close, dir);
        if (!slash || next < 0)
            return next;
        dir = next;
        left -= (size_t)(slash + 1 - path);
        path = slash + 1;
    }
}

Fd open_beneath(int base, const char *path, int flags, unsigned mode)
{
    return open_parts(base, path, flags, mode, RESOLVE_BENEATH);
}

Fd open_real(const char *path, int flags)
{
    return open_parts(AT_FDCWD, path, flags, 0, 0);
}

Fd open_made_dir(int base, const char *path, unsigned mode)
{
    g_auto(GStrv) names = g_strsplit(path, "/", -1);
    Fd dir = open_beneath(base, "", O_PATH | O_DIRECTORY, 0);

    for (char **name = names; dir >= 0 && *name; name++) {
        g_auto(Fd) parent = dir;

        dir = open_beneath(parent, *name, O_PATH | O_DIRECTORY, 0);
        if (dir == -ENOENT && ((dir = sys(mkdirat(parent, *name, mode))) == 0 || dir == -EEXIST))
            dir = open_beneath(parent, *name, O_PATH | O_DIRECTORY, 0);
    }
    return dir;
}

bool open_is_mount(int dir, const char *name)
{
    g_auto(Fd) fd = open_short(dir, name, O_PATH, 0, RESOLVE_BENEATH | RESOLVE_NO_XDEV);

    return fd == -EXDEV;
}

FdPath fd_path(int fd)
{
    FdPath path;

    g_snprintf(path.text, sizeof path.text, "/proc/self/fd/%d", fd);
    return path;
}

Fd fd_reopen(int fd, int flags)
{
    return sys(open(fd_path(fd).text, flags | O_CLOEXEC));
}
