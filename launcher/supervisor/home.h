/* The private home, as set-up finds it: earlier runs may have left anything there. */
#pragma once

#include "launcher/plan/plan.h"
#include "policy/base/fd.h"

/*
 * Removes the mount points of earlier runs that this one has no use for, since a program would take
 * them for its own files, emptied. Notes this run's, which stay while the result is open. It is -1
 * where the store cannot lock; nothing is removed then.
 */
Fd home_claim_mount_points(const Plan *plan);

/* Puts the copies that are due (plan/seeds.h) and the caches to bind in the private home. */
bool home_seed(const Plan *plan, GError **error);
