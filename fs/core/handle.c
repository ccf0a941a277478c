#include "fs/core/handle.h"

#include <fcntl.h>

#include "fs/core/pool.h"

/* The kernel holds a RELEASE back until the file's read-ahead is done. */
#define CLOSE_PATIENCE_NANOSECONDS 100000000L

static bool is_open(const Node *node)
{
    const Handle *handle = node->handles;

    while (handle && handle->closing)
        handle = handle->next;
    return handle != NULL;
}

Handle *handle_new(Fs *fs, Node *node, Fd *fd, const struct stat *st, bool shown, int flags,
                   bool *alone)
{
    HOLD(&fs->lock);
    while (node->filling)
        pthread_cond_wait(&fs->handles_changed, &fs->lock);
    if (!node_is(node, st)) {
        /* Handles share the node's pages, except on what is shown. */
        if (is_open(node) && !shown)
            return NULL;
        node_adopt(fs, node, st);
    }
    node->filling = *alone = *alone && !is_open(node);

    Handle *handle = g_new0(Handle, 1);
    handle->fd = g_steal_fd(fd);
    handle->pinned = -1;
    handle->flags = flags;
    /* Direct reads do not stop at the size that the kernel believes. */
    handle->direct = node->size_unsure && (!handle_writes(handle) || fs->direct_maps);
    handle->node = node_ref(node);
    handle->next = node->handles;
    node->handles = handle;
    return handle;
}

Handle *handle_new_empty(Fs *fs)
{
    Handle *handle = g_new0(Handle, 1);

    handle->node = node_from_id(fs, FUSE_ROOT_ID);
    handle->fd = handle->pinned = -1;
    return handle;
}

void handle_end_fill(Fs *fs, Node *node)
{
    HOLD(&fs->lock);
    node->filling = false;
    pthread_cond_broadcast(&fs->handles_changed);
}

void handle_leave_draft(Fs *fs, Handle *handle)
{
    g_autoptr(Draft) draft = g_steal_pointer(&handle->draft);

    /* A lock keeps its draft until it is renamed or removed. */
    if (draft && --draft->writers == 0 && !draft->awaits_rename)
        draft_detach(fs, draft);
}

void handle_free(Fs *fs, Handle *handle)
{
    pthread_mutex_lock(&fs->lock);
    handle->closing = true;
    pthread_mutex_unlock(&fs->lock);
    close(handle->fd);
    fd_clear(&handle->pinned);
    handle_leave_draft(fs, handle);

    HOLD(&fs->lock);
    Handle **link = &handle->node->handles;
    while (*link != handle)
        link = &(*link)->next;
    *link = handle->next;
    node_unref(fs, handle->node);
    pthread_cond_broadcast(&fs->handles_changed);
    g_free(handle);
}

bool handle_writes(const Handle *handle)
{
    return (handle->flags & O_ACCMODE) != O_RDONLY;
}

bool handle_has_readers(Fs *fs, const Handle *handle)
{
    HOLD(&fs->lock);
    for (const Handle *other = handle->node->handles; other; other = other->next)
        if (other != handle && (other->flags & O_ACCMODE) != O_WRONLY)
            return true;
    return false;
}

static int duplicate(Fs *fs, Node *node, bool *writes)
{
    HOLD(&fs->lock);
    const Handle *best = NULL;

    for (const Handle *handle = node->handles; handle; handle = handle->next)
        if (!handle->closing && (!best || handle_writes(handle)))
            best = handle;
    /* The caller now answers for some other file, and an open of this one may be under way. */
    node->size_unsure |= !best;
    if (!best)
        return node->removed ? -ESTALE : -EBADF;
    /* A removal that is held leaves the host's file where it was. */
    *writes = handle_writes(best) || (node->removed && !node->lives_on);
    return sys(fcntl(best->fd, F_DUPFD_CLOEXEC, 0));
}

int handle_borrow(Fs *fs, Node *node, bool to_change)
{
    bool writes = false;
    g_auto(Fd) fd = duplicate(fs, node, &writes);
    struct stat st;

    if (fd >= 0 && to_change && !writes && (fstat(fd, &st) < 0 || st.st_nlink > 0))
        return -ESTALE;
    return g_steal_fd(&fd);
}

static bool is_closing(const Node *node)
{
    const Handle *handle = node ? node->handles : NULL;

    while (handle && handle->flushed && handle->next)
        handle = handle->next;
    return handle && handle->flushed;
}

void handle_await_close(Fs *fs, const Node *dir, const char *name)
{
    struct timespec until;

    if (!dir->remote)
        return;
    pool_await_releases(fs->pool);
    clock_gettime(CLOCK_MONOTONIC, &until);
    until.tv_sec += (until.tv_nsec + CLOSE_PATIENCE_NANOSECONDS) / 1000000000;
    until.tv_nsec = (until.tv_nsec + CLOSE_PATIENCE_NANOSECONDS) % 1000000000;

    HOLD(&fs->lock);
    while (is_closing(node_find(fs, dir, name)) &&
           pthread_cond_clockwait(&fs->handles_changed, &fs->lock, CLOCK_MONOTONIC, &until) == 0)
        continue;
}
