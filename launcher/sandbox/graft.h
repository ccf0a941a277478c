/* Mounting parts of one more view in a sandbox that is running. */
#pragma once

#include "launcher/plan/widen.h"

/* Init's, in the order of MESSAGE_NAMESPACES. */
enum {
    NAMESPACE_USER,
    NAMESPACE_NET,
    NAMESPACE_MOUNT,
    NAMESPACE_PID,
    NAMESPACE_COUNT
};

/* Mounts a view, sends it to `server` as init does, and places it. A child does the work. */
bool graft_view(const Graft *graft, const int namespaces[NAMESPACE_COUNT], int server,
                GError **error);
