/* What a server is to serve, and how. */
#pragma once

#include "fs/core/event.h"
#include "fs/core/held.h"

typedef struct Commands Commands;
typedef struct Saver Saver;

typedef struct {
    const Policy *policy;
    const char *workspace; /* real; its filesystem keeps its inode numbers in the view */
    const char *home;      /* real; with `home_fd`, backs POLICY_FROM_HOME */
    int home_fd;           /* the private home, or -1 */
    const Held *held;      /* the workspace's; with NULL, what would be held is refused */

    int fuse_fd;   /* /dev/fuse, mounted without default_permissions; the server takes it over */
    int spare_fd;  /* a second, unused open of /dev/fuse from the same user namespace; likewise */
    int view_fd;   /* O_PATH on the mount's root, to raise inotify events inside; or -1; likewise */
    int stop_fd;   /* serving ends when this is readable or hung up, and on unmount; or -1 */
    int pid_locks; /* the file whose locks all runs share, for pid_file.h; or 0 */
    int load_fd;   /* /proc/loadavg, to poll only while a processor is free; or -1 */

    bool own_ids;     /* show every owner as the caller: other ids are unmapped in the sandbox */
    bool exact;       /* tell the kernel nothing that it did not ask for: no read goes unreported */
    bool is_further;  /* another server shows the workspace, so this one need not warm it */
    bool trace;       /* print each operation on stderr */
    unsigned watches; /* the most inotify watches to take from the user's allowance */

    Saver *saver;        /* for undo; or NULL */
    Commands *commands;  /* of the sandbox; or NULL */
    FsObserver observer; /* or NULL */
    /* Waits for wider rules, or returns NULL for good. Its next call says that they are in force.
     */
    const Policy *(*await_policy)(void *data); /* or NULL */
    void *observer_data;                       /* for both */
} FsConfig;
