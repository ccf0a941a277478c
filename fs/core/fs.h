/*
 * The state that the server's parts share.
 *
 * Locks, outermost first: `names`, `observing`, `lock`. No system call that can block runs under
 * `lock`.
 */
#pragma once

#include <fuse_lowlevel.h>
#include <pthread.h>
#include <stdatomic.h>

#include "fs/server.h"
#include "policy/base/fd.h"

typedef struct Node Node;
typedef struct Handle Handle;
typedef struct Nodes Nodes;
typedef struct Pool Pool;
typedef struct Courier Courier;
typedef struct Watcher Watcher;
typedef struct Absences Absences;
typedef struct Listings Listings;
typedef struct Locks Locks;
typedef struct Replay Replay;

typedef struct {
    FsConfig config;
    struct fuse_session *session;
    Fd root_fd;          /* the host's / */
    dev_t workspace_dev; /* the workspace's filesystem */
    uid_t uid;
    gid_t gid;
    bool direct_maps; /* the kernel can map a file that was opened to bypass its page cache */

    /* Shared by whoever turns a node into a path and acts on it; exclusive to move a node. */
    pthread_rwlock_t names;
    /* Guards the nodes, their handles, `absences`, `listings`, `replay` and the watch tables. */
    pthread_mutex_t lock;
    pthread_cond_t handles_changed;
    /* Held while the observer runs, and for good when serving ends. */
    pthread_rwlock_t observing;

    unsigned changes; /* counts those made to files through the view; under `lock` */
    Nodes *nodes;
    Pool *pool;
    Courier *name_courier; /* may wait for a directory's lock in the kernel */
    Courier *page_courier; /* never does, so a handler can wait for it */
    Courier *prefetch_courier;
    Watcher *watcher;
    Absences *absences;
    Listings *listings;
    Locks *locks;
    Handle *no_file; /* what a replayed open gets */
    Replay *replay;  /* the one under way, or NULL */
} Fs;

/* Holds a mutex to the end of the scope. GLib's own mutex is invisible to ThreadSanitizer. */
// NOLINTBEGIN(bugprone-macro-parentheses): it is a declaration
#define HOLD(mutex)                                                                                \
    __attribute__((cleanup(hold_end), unused)) pthread_mutex_t *G_PASTE(held, __LINE__) =          \
        hold_begin(mutex)
// NOLINTEND(bugprone-macro-parentheses)

static inline pthread_mutex_t *hold_begin(pthread_mutex_t *mutex)
{
    pthread_mutex_lock(mutex);
    return mutex;
}

static inline void hold_end(pthread_mutex_t **mutex)
{
    pthread_mutex_unlock(*mutex);
}

/* A mutex that spins for a moment before it sleeps: waking costs more than it is held for. */
void thread_init_busy_mutex(pthread_mutex_t *mutex);

/* Starts a detached thread with a small stack. */
int thread_start(void *(*run)(void *), void *data);
