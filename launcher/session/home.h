/* The private home, as set-up finds it: earlier runs may have left anything there. */
#pragma once

#include "launcher/plan/plan.h"
#include "policy/base/fd.h"

/* O_PATH on the place of the real `dir`, made or cleared as for a mount point. Sets errno. */
Fd home_open_dir(const Plan *plan, const char *dir);

/*
 * Removes the mount points of earlier runs that this one has no use for, since a program would take
 * them for its own files, emptied. Notes this run's, which stay while the result is open. It is -1
 * where the store cannot lock; nothing is removed then.
 */
Fd home_claim_mount_points(const Plan *plan);
