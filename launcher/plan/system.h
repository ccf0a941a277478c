/* What every sandbox gets of the machine: programs, settings, name service, fresh directories. */
#pragma once

#include "launcher/plan/plan.h"

/* Appends them to `wanted`, in any order. */
void system_want_mounts(const Plan *plan, GPtrArray *wanted);

/* The real directories that are bound read-only. */
GStrv system_real_dirs(const Plan *plan);

/* Refuses a home such as "/", which containers give to a uid without an account. */
bool system_check_home(const char *home, GError **error);

/*
 * A plain bind cannot show a symlink as a directory. If the workspace's link is in a system
 * directory, this grants the directory around it, so that the view serves it.
 */
bool system_grant_around_link(Plan *plan, GError **error);

/* Whether `path`, as written, is in one of the directories that are bound read-only. */
bool system_contains(const char *path);

/* Whether the sandbox has an empty directory of its own at this very path. */
bool system_is_fresh(const char *path);

/* Whether `path` is made up by the kernel: in /dev (but for /dev/shm), /proc or /sys. */
bool system_is_kernel(const char *path);

/* The sandbox's own $XDG_RUNTIME_DIR. */
char *system_runtime_dir(void);
