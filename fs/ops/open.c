/* Opening and closing files. Every open checks that what the kernel has cached is still true. */
#include <fcntl.h>

#include "fs/act.h"
#include "fs/cache/cache.h"
#include "fs/cache/pages.h"
#include "fs/core/handle.h"
#include "fs/core/pool.h"
#include "fs/gate.h"
#include "fs/hold/hold.h"
#include "fs/ops/config_lock.h"
#include "fs/ops/locks.h"
#include "fs/ops/ops.h"
#include "fs/record/report.h"
#include "fs/save.h"

/* How often to try again when the host, or another opener, gets in between two of our steps. */
#define MOST_TRIES 16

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

static int open_found(Call *call, int flags, bool is_retry)
{
    if (!changes(flags))
        return view_path_open_file(&call->at, flags, is_retry);
    return gate_apply(
        call, (Change){.kind = CHANGE_OPEN, .type = S_IFREG, .flags = flags, .is_retry = is_retry});
}

static int truncate_at_open(Call *call, Handle *handle)
{
    int result = gate_apply(
        call, (Change){.kind = CHANGE_WRITE, .type = S_IFREG, .handle = handle, .flags = O_TRUNC});

    if (result == 0 && !handle->draft)
        call_report_first(call);
    return result;
}

/*
 * A FLUSH at each close releases POSIX locks and brings NFS's late errors. On a local disk, plain
 * reads go without, and so do new files that are unlikely to be locked: git's, those made with
 * O_EXCL only to be written, and those written into a directory that the run has made. A lock taken
 * through one ends with its RELEASE.
 */
static bool needs_flush(const Call *call, const Handle *handle)
{
    Fs *fs = call->fs;
    bool is_plain_output = (handle->flags & O_ACCMODE) == O_WRONLY &&
                           ((handle->flags & O_EXCL) || cache_is_own(fs, call->at.dir));
    bool is_new = handle->made && (is_plain_output || call->at.sight.in_git_dir);

    return handle->node->remote || (handle->draft && !handle->draft->awaits_rename) ||
           (!is_new && (handle_writes(handle) || locks_exist(fs, handle->node)));
}

/*
 * The page cache would split an append at a page's end. It is of no use to a pure writer, and costs
 * two more requests for each write of a compiler that opens its output to read as well.
 */
static bool bypasses_cache(const Call *call, Node *node, int flags, bool is_new)
{
    bool is_output = changes(flags) && ((flags & O_TRUNC) || is_new);

    if ((flags & O_ACCMODE) == O_WRONLY)
        return true;
    if (changes(flags) && (flags & O_APPEND))
        return true;
    if ((call->fs->direct_maps || !changes(flags)) &&
        pages_may_be_padded(call->fs, node, &call->at.st))
        return true;
    return call->fs->direct_maps && (is_output || pages_are_behind(call->fs, node, &call->at.st));
}

static int make_handle(Call *call, Node *node, struct fuse_file_info *info, bool is_new)
{
    int flags = info->flags;
    bool direct = bypasses_cache(call, node, flags, is_new);
    bool alone = !direct && !(flags & O_TRUNC);
    Handle *handle;
    int result = call_make_handle(call, node, flags, &alone, &handle);

    if (result < 0)
        return result;
    handle->direct |= direct;
    handle->made = is_new;
    info->keep_cache = pages_check_at_open(call->fs, handle, &call->at.st, alone);
    info->fh = (uintptr_t)handle;
    info->direct_io = handle->direct;
    info->noflush = !needs_flush(call, handle);
    if (is_new)
        return 0;
    result = flags & O_TRUNC ? truncate_at_open(call, handle) : 0;
    if (result < 0)
        handle_free(call->fs, handle);
    else if ((flags & O_ACCMODE) != O_WRONLY)
        call_did(call, FS_EVENT_READ);
    return result;
}

static int open_file(Call *call, struct fuse_file_info *info)
{
    bool is_retry = take_retry(call->req);
    int result, tries = 0;

    do {
        result = open_found(call, info->flags, is_retry || tries > 0);
        if (result == -ESTALE && !is_retry)
            *retry_slot(call->req) = call->pid + 1;
        if (result == -EACCES && !changes(info->flags))
            call->event.kind = FS_EVENT_READ;
        if (result < 0)
            return result;
        result = make_handle(call, call->at.node, info, false);
    } while (result == -ESTALE && tries++ < MOST_TRIES);
    return result;
}

static void op_open(fuse_req_t req, fuse_ino_t id, struct fuse_file_info *info)
{
    g_auto(Call) call = {0};

    config_lock_give_way(req, id);
    call_begin(&call, req, "open", id, NULL);
    if (call_end(&call, open_file(&call, info)) && fuse_reply_open(req, info) != 0)
        handle_free(call.fs, handle_of(info));
}

static int create_new(Call *call, mode_t mode, int flags)
{
    call_use_umask(call);
    call->event.flags = flags;
    return gate_apply(
        call,
        (Change){
            .kind = CHANGE_CREATE, .type = S_IFREG, .mode = mode, .flags = flags, .opens = true});
}

/* The host made the file after the kernel learnt that it was absent. */
static int open_existing(Call *call, int flags)
{
    ViewPath *at = &call->at;

    /* An open walks the whole path. */
    at->dir_key.watch = 0;
    fd_clear(&at->dir_fd);

    int result = view_path_open_name(at);
    /* A file that is shown as absent cannot be found by a lookup, but can be added to. */
    if (result == -ENOENT && at->shown && (flags & O_ACCMODE) == O_WRONLY) {
        g_clear_pointer(&at->shown, g_bytes_unref);
        result = 0;
    }
    if (result == 0 && (!S_ISREG(at->st.st_mode) || at->shown))
        return -ESTALE;
    return result ?: open_found(call, flags, false);
}

static int create_file(Call *call, mode_t mode, struct fuse_file_info *info,
                       struct fuse_entry_param *entry)
{
    int result, tries = MOST_TRIES;
    unsigned pauses = 0;
    bool existed;

    do {
        result = create_new(call, mode, info->flags);
        while (result == -ENOENT && --tries > 0 && act_remake_object_dir(&call->at))
            result = create_new(call, mode, info->flags);
        while (result == -EEXIST && config_lock_outwait(call, &pauses))
            result = create_new(call, mode, info->flags);
        existed = result == -EEXIST && !(info->flags & O_EXCL);
        if (existed)
            result = open_existing(call, info->flags);
    } while (existed && result == -ENOENT && --tries > 0);
    if (result < 0)
        return result;

    Node *node = cache_enter(&call->at, entry);
    cache_expire_locked(&call->at);
    if (!existed)
        cache_mark_own(call->fs, node, &call->at.st);
    else
        entry->attr_timeout = 0;
    result = make_handle(call, node, info, !existed);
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

static void begin_close(Call *call, fuse_req_t req, const char *op, const Handle *handle)
{
    Fs *fs = fuse_req_userdata(req);

    if (handle->draft->is_config && handle->draft->changed)
        hold_await(fs);
    call_begin_exclusive(call, req, op, node_id(fs, handle->node), NULL);
}

int open_close_draft(fuse_req_t req, const char *op, Handle *handle, bool is_final)
{
    g_auto(Call) call = {0};

    if (!handle->draft || handle->draft->awaits_rename || !handle->draft->changed)
        return 0;
    begin_close(&call, req, op, handle);

    int result = gate_close(&call, handle, is_final);
    call_report(&call, result);
    return result;
}

/* In one step, or two writers that leave together would each leave the publishing to the other. */
static void release_draft(fuse_req_t req, Handle *handle)
{
    g_auto(Call) call = {0};

    begin_close(&call, req, "close", handle);

    int result = gate_close(&call, handle, true);
    handle_leave_draft(call.fs, handle);
    call_report(&call, result);
}

static void op_flush(fuse_req_t req, fuse_ino_t id G_GNUC_UNUSED, struct fuse_file_info *info)
{
    Fs *fs = fuse_req_userdata(req);
    Handle *handle = handle_of(info);
    int result = handle->node->remote ? flush_remote(fs, handle) : 0;

    if (result == 0)
        result = open_close_draft(req, "close", handle, false);
    locks_flush(fs, handle->node, info->lock_owner);
    report_operation(fs, handle->node, "flush", result);
    fuse_reply_err(req, -result);
}

static void op_release(fuse_req_t req, fuse_ino_t id G_GNUC_UNUSED, struct fuse_file_info *info)
{
    Fs *fs = fuse_req_userdata(req);
    Handle *handle = handle_of(info);

    if (!handle->draft)
        save_close(fs, handle);
    else if (!handle->draft->awaits_rename)
        release_draft(req, handle);
    locks_release(fs, handle);
    report_operation(fs, handle->node, "release", 0);
    handle_free(fs, handle);
    fuse_reply_err(req, 0);
}

void ops_add_open(struct fuse_lowlevel_ops *ops)
{
    ops->open = op_open;
    ops->create = op_create;
    ops->flush = op_flush;
    ops->release = op_release;
}
