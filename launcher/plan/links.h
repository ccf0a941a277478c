/*
 * The workspace's link inside, and what is around it. "../x" from the link should lead where it
 * does from the project, so each name that is visible beside the project gets a symlink beside the
 * link.
 */
#pragma once

#include "launcher/plan/plan.h"

/* Appends them to `wanted`, which has every other mount already. */
void links_want_mounts(const Plan *plan, GPtrArray *wanted);
