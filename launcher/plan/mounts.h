/* The sandbox's root as a list of mounts. They place things; the view enforces the rules. */
#pragma once

#include "launcher/plan/plan.h"

/* The mount that provides `path` inside; NULL for the bare root. */
const PlanMount *mounts_find(const GPtrArray *mounts, const char *path);

/* Whether one is at `path` or below it. */
bool mounts_any_below(const GPtrArray *mounts, const char *path);

/* Append a mount with copies of the strings, to an array made by mounts_new(). */
void mounts_add(GPtrArray *mounts, MountKind kind, const char *source, const char *target,
                const char *reason);
void mounts_append(GPtrArray *mounts, const PlanMount *mount);
GPtrArray *mounts_new(void);

/* Appends the host's symlinks on the way to `path`, and returns its real path. */
char *mounts_add_symlinks(GPtrArray *mounts, const char *path, const char *reason);
