/* The state that the server's parts share. docs/internals.md has the order of the locks. */
#pragma once

#include <fuse_lowlevel.h>
#include <stdatomic.h>

#include "fs/core/config.h"
#include "fs/core/thread.h"
#include "policy/base/fd.h"

/* Returns from the function if the step gives a negative errno. */
#define TRY(step)                                                                                  \
    do {                                                                                           \
        int tried = (step);                                                                        \
        if (tried < 0)                                                                             \
            return tried;                                                                          \
    } while (0)

typedef struct Node Node;
typedef struct Handle Handle;
typedef struct Draft Draft;
typedef struct Nodes Nodes;
typedef struct Pool Pool;
typedef struct Notifier Notifier;
typedef struct Listings Listings;
typedef struct Locks Locks;
typedef struct HardLinks HardLinks;
typedef struct PidFiles PidFiles;
typedef struct Misses Misses;
typedef struct Replay Replay;
typedef struct Warm Warm;

typedef struct {
    FsConfig config;
    struct fuse_session *session;
    Fd root_fd;          /* the host's / */
    dev_t workspace_dev; /* the workspace's filesystem */
    uid_t uid;
    gid_t gid;
    int view_fd;      /* config.view_fd if the server may use the view itself; else -1 */
    off_t fill_limit; /* up to this size, a file's content goes to the kernel with the open */
    bool direct_maps; /* the kernel can map a file that was opened to bypass its page cache */

    /* Shared by whoever turns a node into a path and acts on it; exclusive to move a node. */
    pthread_rwlock_t names;
    /* Guards the nodes, their handles and the tables below. No call that can block runs under it.
     */
    pthread_mutex_t lock;
    pthread_cond_t handles_changed;
    /* Held while the observer runs, and for good when serving ends. */
    pthread_rwlock_t observing;

    unsigned changes;     /* counts those made to files through the view; under `lock` */
    atomic_uint arrivals; /* counts renames from where nothing is on record */
    Nodes *nodes;
    Pool *pool;
    Notifier *name_notifier; /* may wait for a directory's lock in the kernel */
    Notifier *page_notifier; /* never does, so a handler can wait for it */
    Notifier *prefetch_notifier;
    Fd inotify;                  /* or -1 */
    int held_watch;              /* on the table of held paths, if positive */
    GHashTable *watches;         /* inotify watch to Node */
    GHashTable *expected_events; /* see cache/watcher.h */
    GSList *carries;             /* see carry.h */
    GHashTable *drafts;          /* Node to Draft; see draft.h */
    atomic_uint draft_count;     /* its size, to be read without the lock */
    GHashTable *negative_cache;
    Listings *listings;
    Locks *locks;
    HardLinks *hard_links;
    PidFiles *pid_files;
    Misses *misses;
    Warm *warm;          /* NULL until the view is first idle */
    Handle *no_file;     /* what a replayed open gets */
    Replay *replay;      /* the one under way, or NULL */
    const Node *touched; /* see node_set_touched() */
} Fs;

/*
 * Whether the request comes from outside the sandbox: from a notifier, or from a program on the
 * host that has gone through /proc/PID/root. Such a request can read, but changes nothing.
 */
static inline bool request_is_from_outside(fuse_req_t req)
{
    const Fs *fs = req ? fuse_req_userdata(req) : NULL;

    return fs && fs->config.view_fd >= 0 && fuse_req_ctx(req)->pid == 0;
}
