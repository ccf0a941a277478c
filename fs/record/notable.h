/*
 * The files that something outside the sandbox may run later. `review` leads with them, and a full
 * log still has room for them.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <sys/types.h>

typedef struct {
    const char *id;              /* for JSON */
    const char *reason;          /* what would run it */
    bool in_git;                 /* the patterns count only in a git directory */
    const char *const *patterns; /* for fnmatch(), each against as many of a path's last names */
} Notable;

/* In the order to show them. NULL past the last. */
const Notable *notable_at(size_t index);

/* NULL for an ordinary path. `in_git`: it lies in a git directory. `detail` is the event's. */
const Notable *notable_find(const char *path, mode_t mode, bool in_git, const char *detail);
