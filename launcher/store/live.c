#include "launcher/store/live.h"

#include <fcntl.h>
#include <linux/magic.h>
#include <sys/stat.h>
#include <sys/vfs.h>

#include "policy/base/fd.h"
#include "policy/base/text.h"

static char *live_file(const char *dir)
{
    return g_build_filename(dir, "live", NULL);
}

/* A shared lock needs a descriptor open for reading, and an exclusive one for writing. */
static int open_locked(const char *dir, int command, short type, GError **error)
{
    g_autofree char *path = live_file(dir);
    g_auto(Fd) fd = open(path, O_RDWR | O_CREAT | O_CLOEXEC, 0600);
    struct flock first = {.l_type = type, .l_start = LIVE_ANY, .l_len = 1};

    if (fd >= 0 && TEMP_FAILURE_RETRY(fcntl(fd, command, &first)) == 0)
        return g_steal_fd(&fd);
    text_fail_errno(error, "lock %s", path);
    return -1;
}

int live_enter(const char *dir, GError **error)
{
    int fd = open_locked(dir, F_OFD_SETLKW, F_RDLCK, error);

    /* The size tells a file that a run has used from one that only `archive` made. */
    if (fd >= 0 && ftruncate(fd, 1) == 0)
        futimens(fd, NULL);
    return fd;
}

bool live_claim(int fd, unsigned run)
{
    struct flock own = {.l_type = F_RDLCK, .l_start = run, .l_len = 1};

    return TEMP_FAILURE_RETRY(fcntl(fd, F_OFD_SETLKW, &own)) == 0;
}

int live_exclude(const char *dir, GError **error)
{
    return open_locked(dir, F_OFD_SETLK, F_WRLCK, error);
}

static bool on_nfs(int fd)
{
    struct statfs fs;

    return fstatfs(fd, &fs) == 0 && fs.f_type == NFS_SUPER_MAGIC;
}

bool live_test(const char *dir, unsigned run)
{
    g_autofree char *path = live_file(dir);
    g_auto(Fd) fd = open(path, O_RDWR | O_CLOEXEC);
    struct flock probe = {.l_type = F_WRLCK, .l_start = run, .l_len = 1};

    if (fd < 0 || fcntl(fd, F_OFD_GETLK, &probe) < 0)
        return false;
    if (probe.l_type != F_UNLCK || !on_nfs(fd))
        return probe.l_type == F_RDLCK;

    /* Over v3, Linux's server can overlook a shared lock, yet it refuses a conflicting one. */
    probe.l_type = F_WRLCK;
    return fcntl(fd, F_OFD_SETLK, &probe) < 0 && errno == EAGAIN;
}

gint64 live_last_use(const char *dir)
{
    g_autofree char *path = live_file(dir);
    struct stat st;

    return stat(path, &st) == 0 && st.st_size > 0 ? st.st_mtime : 0;
}
