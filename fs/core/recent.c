#include "fs/core/recent.h"

static _Thread_local RecentKey kept_key;
static _Thread_local Fd kept_fd = -1;

int recent_take(RecentKey *key)
{
    key->opened = g_get_monotonic_time();
    if (kept_fd < 0 || key->watch != kept_key.watch ||
        key->opened - kept_key.opened > RECENT_MICROSECONDS)
        return -1;
    key->opened = kept_key.opened;
    return g_steal_fd(&kept_fd);
}

void recent_put(const RecentKey *key, Fd *fd)
{
    if (*fd >= 0 && key->watch) {
        fd_clear(&kept_fd);
        kept_key = *key;
        kept_fd = g_steal_fd(fd);
    }
    fd_clear(fd);
}

void recent_drop(void)
{
    fd_clear(&kept_fd);
}
