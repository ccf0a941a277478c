/*
 * An older git gives up at once if its config is locked, and through FUSE a lock lasts longer. So
 * the view waits on its behalf.
 */
#pragma once

#include "fs/call.h"

/*
 * If the call has found a fresh config.lock that is not this run's, it pauses and begins again.
 * Returns whether it has.
 */
bool config_lock_outwait(Call *call, unsigned *pauses);

/*
 * A lock of this run's cannot be waited for there: its holder needs the directory, which the kernel
 * has locked for the call. But git reads a config before it locks it, so the open of `id` waits.
 * Hold no lock.
 */
void config_lock_give_way(fuse_req_t req, fuse_ino_t id);
