/* A descriptor that closes at the end of its scope: `g_auto(Fd) fd = open(...)`. */
#pragma once

#include <errno.h>
#include <glib.h>
#include <stdbool.h>
#include <unistd.h>

/* Any negative value, such as a negative errno, stands for no descriptor. */
typedef int Fd;

/* Closes *fd, if open, and keeps errno. */
static inline void fd_clear(Fd *fd)
{
    int saved = errno;

    if (*fd >= 0)
        close(*fd);
    *fd = -1;
    errno = saved;
}

G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Fd, fd_clear)

/* A system call's result, with -1 turned into the negative errno. */
static inline int sys(long result)
{
    return result < 0 ? -errno : (int)result;
}

/* Sets errno, and returns its negative. */
static inline int sys_fail(int error)
{
    errno = error;
    return -error;
}
