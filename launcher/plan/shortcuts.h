/*
 * Directories in which the view has nothing to decide or to save: read-only toolchains, and package
 * caches in the private home. Each is bound plainly over the view, which is faster. A sandbox is
 * the same without them, so they are no part of the plan's mounts.
 */
#pragma once

#include "launcher/plan/plan.h"

/* Of PlanMount: MOUNT_SYSTEM for a toolchain; MOUNT_BIND for a cache, which may have to be made. */
GPtrArray *shortcuts_list(const Plan *plan);
