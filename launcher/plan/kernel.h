/* What the running kernel offers, where the plan depends on it. */
#pragma once

#include <linux/landlock.h>
#include <stddef.h>
#include <sys/syscall.h>
#include <unistd.h>

/* Before this ABI, any file rule makes every rename between directories fail. */
#define LANDLOCK_ABI_FILES 2
/* From this one, abstract sockets and signals can be kept within a sandbox. */
#define LANDLOCK_ABI_SCOPES 6
/* From this one, so can connections to socket files. */
#define LANDLOCK_ABI_SOCKETS 9

/* 0 without Landlock. */
static inline int landlock_abi(void)
{
    long abi = syscall(SYS_landlock_create_ruleset, NULL, 0, LANDLOCK_CREATE_RULESET_VERSION);

    return abi < 0 ? 0 : (int)abi;
}
