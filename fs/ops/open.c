/* Opening and closing files. Every open checks that what the kernel has cached is still true. */
#include <fcntl.h>
#include <sys/mman.h>

#include "fs/cache/cache.h"
#include "fs/cache/pages.h"
#include "fs/cache/replay.h"
#include "fs/cache/watch.h"
#include "fs/call.h"
#include "fs/core/handle.h"
#include "fs/core/pool.h"
#include "fs/ops/locks.h"
#include "fs/ops/ops.h"
#include "fs/validated.h"
#include "policy/base/file.h"
#include "policy/base/open.h"

/* How often to try again when the host, or another opener, gets in between two of our steps. */
#define MOST_TRIES 16

#define HOST_FLAGS (O_ACCMODE | O_SYNC | O_DSYNC | O_NOATIME)

/*
 * The threads whose last open we answered with ESTALE. The kernel looks the path up again and
 * retries, but only once, so that second open has to succeed even if the host was quicker again.
 */
static atomic_int retrying[256];

static atomic_int *retry_slot(fuse_req_t req)
{
    return &retrying[(unsigned)fuse_req_ctx(req)->pid % G_N_ELEMENTS(retrying)];
}

static bool take_retry(fuse_req_t req)
{
    int mark = fuse_req_ctx(req)->pid + 1;

    return atomic_compare_exchange_strong(retry_slot(req), &mark, 0);
}

void open_forget_retry(fuse_req_t req)
{
    take_retry(req);
}

static bool changes(int flags)
{
    return (flags & O_ACCMODE) != O_RDONLY || (flags & O_TRUNC);
}

static int reopen(Place *place, int fd, int flags)
{
    Fd opened = fd_reopen(fd, flags & HOST_FLAGS);

    fd_clear(&place->fd);
    place->fd = opened;
    return opened < 0 ? opened : sys(fstat(opened, &place->st));
}

/* O_NONBLOCK, because the host may have put a FIFO there. It also fails on a lease, though. */
static int open_at_path(Place *place, int flags)
{
    int result = place_open_path(place, (flags & HOST_FLAGS) | O_NONBLOCK | O_NOCTTY);

    if (result == -EWOULDBLOCK && (result = place_open_path(place, O_PATH)) == 0)
        result = reopen(place, place->fd, flags);
    return result == -EISDIR || result == -ENXIO ? -ESTALE : result;
}

static int open_node(Call *call, int flags, bool is_retry)
{
    Place *place = &call->place;
    int result = open_at_path(place, flags);

    if (result == 0 ? !place->astray : result != -ENOENT && result != -ESTALE)
        return result;
    if (!is_retry) {
        *retry_slot(call->req) = fuse_req_ctx(call->req)->pid + 1;
        return -ESTALE;
    }

    /* The path led to this node a moment ago, or it is /proc/self/fd/N, or a mount's root. */
    g_auto(Fd) borrowed = place->shown ? -1 : handle_borrow(call->fs, place->node, changes(flags));
    return borrowed >= 0 ? reopen(place, borrowed, flags) : result;
}

static int open_shown(Place *place)
{
    fd_clear(&place->fd);
    place->fd = memfd_create("shown", MFD_CLOEXEC);
    return place->fd < 0 ? -errno : file_write(place->fd, place->shown);
}

static int truncate_at_open(Call *call, Handle *handle)
{
    int result = 0;

    if (handle->judged) {
        handle->truncating = true;
        return 0;
    }
    cache_change_begin(call->fs, handle->node);
    if (handle_writes(handle))
        result = sys(ftruncate(handle->fd, 0));
    else
        result = sys(truncate(fd_path(handle->fd).text, 0));
    cache_change_end(call->fs, handle->node, handle->fd, &call->place.st);
    if (result == 0) {
        handle->written = true;
        call_emit(call, FS_EVENT_WRITE);
    }
    return result;
}

/*
 * A FLUSH at each close releases POSIX locks and brings NFS's late errors. Plain reads and new
 * files on a local disk go without; a lock taken through one ends with its RELEASE.
 */
static bool needs_flush(Fs *fs, const Handle *handle)
{
    bool is_new = (handle->flags & (O_ACCMODE | O_EXCL)) == (O_WRONLY | O_EXCL);

    return handle->node->remote || handle->copied ||
           (!is_new && (handle_writes(handle) || locks_exist(fs, handle->node)));
}

/*
 * The page cache would split an append at a page's end. It is of no use to a pure writer, and costs
 * two more requests for each write of a compiler that opens its output to read as well.
 */
static bool bypasses_cache(const Call *call, const Node *node, int flags)
{
    bool is_output = changes(flags) && ((flags & O_TRUNC) || call->event.kind == FS_EVENT_CREATE);

    if (call->place.shown || call->decision.validation || (flags & O_ACCMODE) == O_WRONLY)
        return true;
    if (changes(flags) && (flags & O_APPEND))
        return true;
    return call->fs->direct_maps &&
           (is_output || pages_are_behind(call->fs, node, &call->place.st));
}

/* Turns the descriptor that the call's place has open into a handle. */
static int make_handle(Call *call, Node *node, struct fuse_file_info *info)
{
    Place *place = &call->place;
    int flags = info->flags;
    bool direct = bypasses_cache(call, node, flags);
    bool alone = !direct && !(flags & O_TRUNC);
    Handle *handle = handle_new(place, node, flags, &alone);

    if (!handle)
        return -ESTALE;
    handle->direct |= direct;
    handle->judged = call->decision.validation;
    handle->draft = (call->decision.validation >= VALIDATE_INDEX);
    handle->copied = call->decision.validation == VALIDATE_INDEX_IN_PLACE;
    handle->private = call->event.kind == FS_EVENT_CREATE;
    handle->privileged = place->st.st_mode & (S_ISUID | S_ISGID);
    info->keep_cache = pages_check_at_open(call->fs, handle, &place->st, alone);
    info->fh = (uintptr_t)handle;
    info->direct_io = handle->direct;
    info->noflush = !needs_flush(call->fs, handle);
    if (call->event.kind == FS_EVENT_CREATE)
        return 0;
    int result = flags & O_TRUNC ? truncate_at_open(call, handle) : 0;
    if (result < 0)
        handle_free(call->fs, handle);
    else if ((flags & O_ACCMODE) != O_WRONLY)
        call_did(call, FS_EVENT_READ);
    return result;
}

static int open_file(Call *call, struct fuse_file_info *info)
{
    Place *place = &call->place;
    int result = changes(info->flags) ? call_allow_here(call, POLICY_WRITE, S_IFREG, true)
                                      : judged_before_reading(call);
    bool is_retry = take_retry(call->req);

    for (int tries = 0; result == 0; tries++) {
        result = open_node(call, info->flags, is_retry || tries > 0);
        if (result == -EACCES && !changes(info->flags))
            call->event.kind = FS_EVENT_READ;
        if (result < 0 || (place->shown && (result = open_shown(place)) < 0))
            break;
        result = make_handle(call, place->node, info);
        if (result != -ESTALE || tries == MOST_TRIES)
            break;
        result = 0;
    }
    return result;
}

static void op_open(fuse_req_t req, fuse_ino_t id, struct fuse_file_info *info)
{
    g_auto(Call) call = {0};

    if (changes(info->flags) && replay_is_acting(req)) {
        const Fs *fs = fuse_req_userdata(req);

        *info =
            (struct fuse_file_info){.fh = (uintptr_t)fs->no_file, .keep_cache = 1, .noflush = 1};
        fuse_reply_open(req, info);
        return;
    }
    call_begin(&call, req, "open", id, NULL);
    if (call_end(&call, open_file(&call, info)) && fuse_reply_open(req, info) != 0)
        handle_free(call.fs, handle_of(info));
}

static int create_new(Call *call, mode_t mode, int flags)
{
    Place *place = &call->place;
    int result = call_allow_here(call, POLICY_CREATE, S_IFREG, true);

    if (result < 0 || (result = place_open_dir(place)) < 0)
        return result;
    call_use_umask(call);
    call->event.flags = flags;

    Expectation expected = watch_expect(place, IN_CREATE);
    flags = (flags & HOST_FLAGS) | O_CREAT | O_EXCL;
    place->fd =
        watch_outcome(&expected, open_beneath(place->dir_fd, place->name, flags, mode & ALLPERMS));
    result = place->fd < 0 ? place->fd : sys(fstat(place->fd, &place->st));
    if (result == 0)
        call_did(call, FS_EVENT_CREATE);
    return result;
}

/* The host made the file after the kernel learnt that it was absent. */
static int open_existing(Call *call, int flags)
{
    Place *place = &call->place;

    /* An open walks the whole path. */
    place->recent.watch = 0;
    fd_clear(&place->dir_fd);

    int result = place_open_name(place);
    if (result == 0 && (!S_ISREG(place->st.st_mode) || place->shown))
        return -ESTALE;
    if (result == 0 && changes(flags))
        result = call_allow_here(call, POLICY_WRITE, S_IFREG, true);
    return result < 0 ? result : reopen(place, place->fd, flags);
}

static int create_file(Call *call, mode_t mode, struct fuse_file_info *info,
                       struct fuse_entry_param *entry)
{
    int result, tries = MOST_TRIES;
    bool existed;

    do {
        result = create_new(call, mode, info->flags);
        existed = result == -EEXIST && !(info->flags & O_EXCL);
        if (existed)
            result = open_existing(call, info->flags);
    } while (existed && result == -ENOENT && --tries > 0);
    if (result < 0)
        return result;

    Node *node = cache_enter(&call->place, entry);
    if (!existed)
        cache_mark_own(call->fs, node, &call->place.st);
    else
        entry->attr_timeout = 0;
    result = make_handle(call, node, info);
    if (result < 0) {
        HOLD(&call->fs->lock);
        node_forget(call->fs, node, 1);
    }
    return result;
}

static void op_create(fuse_req_t req, fuse_ino_t dir, const char *name, mode_t mode,
                      struct fuse_file_info *info)
{
    struct fuse_entry_param entry = {0};
    g_auto(Call) call = {0};

    take_retry(req);
    call_begin(&call, req, "create", dir, name);
    if (call_end(&call, create_file(&call, mode, info, &entry)) &&
        fuse_reply_create(req, &entry, info) != 0) {
        handle_free(call.fs, handle_of(info));
        HOLD(&call.fs->lock);
        node_forget(call.fs, node_from_id(call.fs, entry.ino), 1);
    }
}

/* Closing any copy of a descriptor makes NFS write the file out, and tell of errors. */
static int flush_remote(Fs *fs, Handle *handle)
{
    pthread_mutex_lock(&fs->lock);
    handle->flushed = true;
    pthread_mutex_unlock(&fs->lock);
    if (!handle_writes(handle))
        return 0;
    pool_share(fs->pool);

    int copy = fcntl(handle->fd, F_DUPFD_CLOEXEC, 0);
    return sys(copy < 0 ? fdatasync(handle->fd) : close(copy));
}

static void op_flush(fuse_req_t req, fuse_ino_t id G_GNUC_UNUSED, struct fuse_file_info *info)
{
    Fs *fs = fuse_req_userdata(req);
    Handle *handle = handle_of(info);
    int result = handle->node->remote ? flush_remote(fs, handle) : 0;

    if (result == 0)
        result = judged_close(req, "flush", handle);
    locks_flush(fs, handle->node, info->lock_owner);
    call_trace(fs, handle->node, "flush", result);
    fuse_reply_err(req, -result);
}

static void op_release(fuse_req_t req, fuse_ino_t id G_GNUC_UNUSED, struct fuse_file_info *info)
{
    Fs *fs = fuse_req_userdata(req);
    Handle *handle = handle_of(info);

    if (handle != fs->no_file) {
        /* A mapping is written out after the last FLUSH. */
        judged_close(req, "release", handle);
        locks_release(fs, handle);
        call_trace(fs, handle->node, "release", 0);
        handle_free(fs, handle);
    }
    fuse_reply_err(req, 0);
}

void ops_add_open(struct fuse_lowlevel_ops *ops)
{
    ops->open = op_open;
    ops->create = op_create;
    ops->flush = op_flush;
    ops->release = op_release;
}
