#include "fs/core/last_dir.h"

/* An installer works in a few directories at once. */
#define SLOTS 8

typedef struct {
    LastDirKey key; /* its watch is 0 while the slot is empty */
    int fd;
} Slot;

static _Thread_local Slot slots[SLOTS];

static Slot *slot_of(const LastDirKey *key)
{
    return &slots[(unsigned)key->watch % SLOTS];
}

static void empty(Slot *slot)
{
    if (slot->key.watch)
        fd_clear(&slot->fd);
    slot->key.watch = 0;
}

int last_dir_take(LastDirKey *key)
{
    Slot *slot = slot_of(key);

    key->opened = g_get_monotonic_time();
    if (!key->watch || key->watch != slot->key.watch ||
        key->opened - slot->key.opened > LAST_DIR_MICROSECONDS)
        return -1;
    key->opened = slot->key.opened;
    slot->key.watch = 0;
    return slot->fd;
}

void last_dir_put(const LastDirKey *key, Fd *fd)
{
    if (*fd >= 0 && key->watch) {
        empty(slot_of(key));
        *slot_of(key) = (Slot){*key, g_steal_fd(fd)};
    }
    fd_clear(fd);
}

void last_dir_drop(void)
{
    for (size_t i = 0; i < SLOTS; i++)
        empty(&slots[i]);
}
