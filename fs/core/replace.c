#include "fs/core/replace.h"

#include <fcntl.h>
#include <stdio.h>
#include <sys/random.h>

#include "policy/base/file.h"
#include "policy/base/open.h"

Change replace_like(const struct stat *like, GBytes *content)
{
    return (Change){.kind = CHANGE_REPLACE,
                    .type = like->st_mode & S_IFMT,
                    .mode = like->st_mode & ACCESSPERMS,
                    .content = content,
                    .mtime = like->st_mtim};
}

static int make_regular(int dir, const char *name, const Change *fresh)
{
    const struct timespec times[] = {{.tv_nsec = UTIME_OMIT}, fresh->mtime};
    size_t size;
    const char *data = g_bytes_get_data(fresh->content, &size);
    g_auto(Fd) fd = open_beneath(dir, name, O_WRONLY | O_CREAT | O_EXCL, 0600);
    int result = fd < 0 ? fd : file_write_at(fd, data, size, 0);

    if (result == 0)
        result = sys(fchmod(fd, fresh->mode)) ?: sys(futimens(fd, times));
    if (result == 0 && fresh->syncs)
        result = sys(fsync(fd));
    /* NFS tells of a full disk only at close. */
    return result ?: sys(close(g_steal_fd(&fd)));
}

static int make(int dir, const char *name, const Change *fresh)
{
    if (S_ISREG(fresh->type))
        return make_regular(dir, name, fresh);
    if (S_ISLNK(fresh->type))
        return sys(symlinkat(g_bytes_get_data(fresh->content, NULL), dir, name));
    return sys(mknodat(dir, name, fresh->type, 0)) ?: sys(fchmodat(dir, name, fresh->mode, 0));
}

static char *scratch_name(void)
{
    guint64 unique = 0;

    /* Should that fail, the name may be taken, and making the file fails. */
    (void)!getrandom(&unique, sizeof unique, 0);
    return g_strdup_printf(POLICY_SCRATCH_PREFIX "%" G_GINT64_MODIFIER "x", unique);
}

int replace_file(int dir, const char *name, const Change *fresh)
{
    g_autofree char *scratch = scratch_name();
    int result = make(dir, scratch, fresh) ?: sys(renameat2(dir, scratch, dir, name, fresh->flags));

    if (result < 0)
        unlinkat(dir, scratch, 0);
    return result;
}

Fd replace_open_unnamed(int dir)
{
    g_autofree char *scratch = scratch_name();
    Fd fd = open_beneath(dir, scratch, O_RDWR | O_CREAT | O_EXCL, 0600);

    /* NFS has no O_TMPFILE. */
    if (fd >= 0)
        unlinkat(dir, scratch, 0);
    return fd;
}
