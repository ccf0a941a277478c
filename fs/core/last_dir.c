#include "fs/core/last_dir.h"

static _Thread_local LastDirKey kept_key;
static _Thread_local Fd kept_fd = -1;

int last_dir_take(LastDirKey *key)
{
    key->opened = g_get_monotonic_time();
    if (kept_fd < 0 || key->watch != kept_key.watch ||
        key->opened - kept_key.opened > LAST_DIR_MICROSECONDS)
        return -1;
    key->opened = kept_key.opened;
    return g_steal_fd(&kept_fd);
}

void last_dir_put(const LastDirKey *key, Fd *fd)
{
    if (*fd >= 0 && key->watch) {
        fd_clear(&kept_fd);
        kept_key = *key;
        kept_fd = g_steal_fd(fd);
    }
    fd_clear(fd);
}

void last_dir_drop(void)
{
    fd_clear(&kept_fd);
}
