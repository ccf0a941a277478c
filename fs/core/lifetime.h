/* How long, in seconds, the kernel may go without asking again. */
#pragma once

#include "fs/core/node.h"

/* Where a watch reports changes. It bounds the few that raise no event, such as a new mount. */
#define LIFETIME_LONG 600.0
#define LIFETIME_SHORT 1.0

/* For what is in the directory `dir`. Needs Fs.lock. */
static inline double lifetime_in(const Node *dir)
{
    return dir && dir->watch && !dir->remote ? LIFETIME_LONG : LIFETIME_SHORT;
}
