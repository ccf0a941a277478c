#include "fs/core/replace.h"

#include <fcntl.h>
#include <stdio.h>
#include <sys/random.h>

#include "policy/base/file.h"
#include "policy/base/open.h"
#include "policy/policy.h"

/* Git distrusts the entries that are as new as their index, so the time is kept. */
static int fill(int fd, GBytes *content, const struct stat *like)
{
    const struct timespec times[] = {{.tv_nsec = UTIME_OMIT}, like->st_mtim};
    int result = file_write(fd, content);

    if (result == 0)
        result = sys(fchmod(fd, like->st_mode & ACCESSPERMS));
    return result < 0 ? result : sys(futimens(fd, times));
}

int replace_file(int dir, const char *name, GBytes *content, const struct stat *like,
                 unsigned flags, Fd *kept)
{
    guint64 unique;
    int result = sys(getrandom(&unique, sizeof unique, 0));

    if (result < 0)
        return result;

    g_autofree char *scratch =
        g_strdup_printf(POLICY_SCRATCH_PREFIX "%" G_GINT64_MODIFIER "x", unique);
    g_auto(Fd) fd = open_beneath(dir, scratch, O_RDWR | O_CREAT | O_EXCL, 0600);
    result = fd < 0 ? fd : fill(fd, content, like);
    if (result == 0 && kept)
        *kept = g_steal_fd(&fd);
    else if (result == 0)
        result = sys(close(g_steal_fd(&fd)));
    if (result == 0)
        result = sys(renameat2(dir, scratch, dir, name, flags));
    if (result < 0)
        unlinkat(dir, scratch, 0);
    return result;
}
