/* Landlock, as far as the running kernel has it. */
#pragma once

#include "launcher/plan/kernel.h"
#include "launcher/plan/plan.h"
#include "policy/base/fd.h"
#include "policy/base/text.h"

/* What is forbidden unless granted, besides the scopes. Any but the first also forbids mounting. */
typedef enum {
    LANDLOCK_ONLY_SCOPES,
    LANDLOCK_HOST_SOCKETS, /* socket files on which a process outside listens */
    LANDLOCK_ALL_FILES,
} LandlockReach;

typedef enum {
    LANDLOCK_READ_FILES, /* but not listings */
    LANDLOCK_READ_TREE,
    LANDLOCK_RUN_TREE,    /* read, and execute */
    LANDLOCK_WRITE_FILE,  /* the one file, in place */
    LANDLOCK_WRITE_FILES, /* save a file by rename, also under a lock directory */
    LANDLOCK_WRITE_TREE,  /* anything but execute, or make a device */
    LANDLOCK_MOVE,        /* between directories, which any file rule forbids by default */
    LANDLOCK_CONNECT,
} LandlockGrant;

typedef struct {
    Fd ruleset; /* -1 when the kernel has nothing to offer; the functions then do nothing */
    guint64 handled;
} Landlock;

bool landlock_begin(Landlock *landlock, LandlockReach reach, GError **error);
void landlock_clear(Landlock *landlock);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Landlock, landlock_clear)

/* Grants access to a file, or below a directory. It makes no request of their filesystem. */
bool landlock_grant(const Landlock *landlock, int dir_fd, LandlockGrant grant, GError **error);

/* The same for whatever is at the path now, if anything is. */
bool landlock_grant_path(const Landlock *landlock, const char *path, LandlockGrant grant,
                         GError **error);

/* Grants the plan's trees, and the files that its guards read. */
bool landlock_grant_plan(const Landlock *landlock, const Plan *plan, bool to_write, GError **error);

/* In a build with a sanitizer: it reads the program, and writes its report to `log_path`. */
bool landlock_grant_sanitizer(const Landlock *landlock, GError **error);

/* Confines the calling thread, which has no_new_privs, and closes the ruleset. */
bool landlock_enforce(Landlock *landlock, GError **error);
