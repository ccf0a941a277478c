#include "fs/cache/pages.h"

#include <fcntl.h>

#include "fs/cache/cache.h"
#include "fs/core/notifier.h"

typedef struct {
    fuse_ino_t id;
    off_t offset, length; /* of the pages to drop; a length of 0 reaches the end */
    off_t grown_to;       /* or 0 */
    char last;
} Renewal;

static bool store(Fs *fs, fuse_ino_t id, off_t offset, void *data, size_t size)
{
    struct fuse_bufvec content = FUSE_BUFVEC_INIT(size);

    content.buf[0].mem = data;
    return fuse_lowlevel_notify_store(fs->session, id, offset, &content, FUSE_BUF_NO_SPLICE) == 0;
}

/*
 * Expiring the attributes is not enough for a file that has grown. The kernel discards an answer
 * to GETATTR that crosses any later invalidation, and then reads up to the old size. Storing the
 * last byte moves the size for certain. It has to lie past the size that the kernel has, where no
 * mapping can have changed it.
 */
static void note_growth(Fs *fs, const Handle *handle, off_t size, Renewal *renewal)
{
    pthread_mutex_lock(&fs->lock);
    bool grown = size > handle->node->size && !handle->node->changing;
    if (grown)
        handle->node->size = size;
    pthread_mutex_unlock(&fs->lock);
    if (grown && pread(handle->fd, &renewal->last, 1, size - 1) == 1)
        renewal->grown_to = size;
}

static void renew(Fs *fs, void *data)
{
    Renewal *renewal = data;

    if (renewal->grown_to > 0)
        store(fs, renewal->id, renewal->grown_to - 1, &renewal->last, 1);
    fuse_lowlevel_notify_inval_inode(fs->session, renewal->id, renewal->offset, renewal->length);
}

/* With no other handle no read is under way, so neither step can wait for a page. */
static bool fill_pages(Fs *fs, const Handle *handle, off_t size, bool had_pages)
{
    fuse_ino_t id = node_id(fs, handle->node);
    char buffer[PAGES_FILL_LIMIT];

    if (had_pages)
        fuse_lowlevel_notify_inval_inode(fs->session, id, 0, 0);
    return pread(handle->fd, buffer, size, 0) == size && store(fs, id, 0, buffer, size);
}

bool pages_check_at_open(Fs *fs, const Handle *handle, const struct stat *st, bool alone)
{
    Node *node = handle->node;
    StampHash settled = cache_settled_stamp(st, node->remote);
    bool fill = alone && !handle_writes(handle) && st->st_size > 0 && st->st_size <= fs->fill_limit;

    pthread_mutex_lock(&fs->lock);
    node_await_untouched(fs, node);
    bool had_pages = node->has_pages;
    bool attributes_hold = node->sent_stamp == stamp_hash(st);
    bool pages_hold = settled && node->pages_stamp == settled;
    if ((handle->flags & O_ACCMODE) != O_WRONLY) {
        node->pages_stamp = handle->direct ? 0 : settled;
        node->has_pages = true;
    }
    pthread_mutex_unlock(&fs->lock);

    if (fill && !pages_hold)
        pages_hold = fill_pages(fs, handle, st->st_size, had_pages);
    if (!attributes_hold || (had_pages && !pages_hold && !handle->direct)) {
        Renewal renewal = {.id = node_id(fs, node), .offset = -1};

        if (alone && !pages_hold)
            note_growth(fs, handle, st->st_size, &renewal);
        renew(fs, &renewal);
    }
    if (alone)
        handle_end_fill(fs, node);
    return pages_hold;
}

bool pages_are_behind(Fs *fs, const Node *node, const struct stat *st)
{
    HOLD(&fs->lock);
    return node->handles && !node->changing && st->st_size > node->size;
}

bool pages_may_be_padded(Fs *fs, Node *node, const struct stat *st)
{
    Stamp stamp = stamp_of(st);
    bool is_recent = stamp_unsettled_for(&stamp, true) > 0;

    HOLD(&fs->lock);
    if (node->changing)
        return false;
    node->shrunk = (node->shrunk || st->st_size < node->size) && is_recent &&
                   node->own_stamp != stamp_hash(st);
    return node->shrunk;
}

void pages_drop_written(Fs *fs, const Handle *handle, off_t offset, off_t length)
{
    Renewal renewal = {.id = node_id(fs, handle->node), .offset = offset, .length = length};

    if (handle_has_readers(fs, handle))
        notifier_await(fs, renew, &renewal);
}

void pages_check_at_lock(Fs *fs, const Handle *handle)
{
    Node *node = handle->node;
    struct stat st = {0};
    StampHash settled = fstat(handle->fd, &st) == 0 ? cache_settled_stamp(&st, node->remote) : 0;

    pthread_mutex_lock(&fs->lock);
    node_await_untouched(fs, node);
    bool fresh = settled && node->pages_stamp == settled && node->sent_stamp == settled;
    if (!fresh)
        node->pages_stamp = 0;
    pthread_mutex_unlock(&fs->lock);
    if (fresh)
        return;
    Renewal renewal = {.id = node_id(fs, node)};
    note_growth(fs, handle, st.st_size, &renewal);
    notifier_await(fs, renew, &renewal);

    HOLD(&fs->lock);
    node->pages_stamp = settled;
}
