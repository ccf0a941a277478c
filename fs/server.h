/* The FUSE server: a mirror of host paths in which the policy decides every operation. */
#pragma once

#include "fs/record/event.h"

typedef struct {
    const Policy *policy;
    const char *workspace; /* real; its filesystem keeps its inode numbers in the view */
    const char *home;      /* real; with `home_fd`, backs POLICY_FROM_HOME */
    int home_fd;           /* the private home, or -1 */

    int fuse_fd;  /* /dev/fuse, mounted without default_permissions; the server takes it over */
    int spare_fd; /* a second, unused open of /dev/fuse from the same user namespace; likewise */
    int view_fd;  /* O_PATH on the mount's root, to raise inotify events inside; or -1; likewise */
    int stop_fd;  /* serving ends when this is readable or hung up, and on unmount; or -1 */
    int load_fd;  /* /proc/loadavg, to poll only while a processor is free; or -1 */

    bool own_ids;     /* show every owner as the caller: other ids are unmapped in the sandbox */
    bool exact;       /* tell the kernel nothing that it did not ask for: no read goes unreported */
    bool trace;       /* print each operation on stderr */
    unsigned watches; /* the most inotify watches to take from the user's allowance */

    FsObserver observer; /* or NULL */
    void *observer_data;
} FsConfig;

/*
 * Serves until the end and returns 0 or a negative errno. No observer call is running or follows.
 * Threads remain, so the caller finishes with _exit(). Confine the process first: it is still
 * single-threaded then. Under Landlock it needs the trees, the private home and `view_fd`; it also
 * reopens its own descriptors through /proc/self/fd.
 */
int fs_serve(const FsConfig *config);
