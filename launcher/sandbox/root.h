/* The sandbox's root directory, built by init from the plan's mounts. */
#pragma once

#include "launcher/plan/plan.h"
#include "policy/base/fd.h"

/*
 * Where the root, the whole view and the texts are mounted while the root is built. Every kernel
 * has this directory, and no source lies below it. It leaves with the host's root.
 */
#define ROOT_STAGE "/proc/fs"

/* A FUSE mount, not yet attached. Its connection is sent on the channel `server`, which is closed.
 */
Fd root_mount_view(int server, GError **error);

/*
 * Builds the root and makes it the caller's, with nothing else of the host left in the namespace.
 * `view` is the FUSE mount, not yet attached; its server must be on its way. `terminal` is the path
 * of the caller's terminal, or NULL.
 */
bool root_enter(const Plan *plan, int view, const char *terminal, GError **error);

/* Makes the root itself read-only. */
bool root_seal(GError **error);
