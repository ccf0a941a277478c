/* Requests on the content of open files. The policy was asked when they were opened. */
#include <fcntl.h>
#include <sys/uio.h>

#include "fs/cache/cache.h"
#include "fs/cache/pages.h"
#include "fs/call.h"
#include "fs/core/handle.h"
#include "fs/core/pool.h"
#include "fs/ops/ops.h"
#include "fs/validated.h"
#include "policy/base/file.h"
#include "policy/base/open.h"

/* The most that one request can report as copied. */
#define COPY_LIMIT ((size_t)1 << 30)

static Handle *start(fuse_req_t req, const struct fuse_file_info *info, bool slow)
{
    Fs *fs = fuse_req_userdata(req);
    Handle *handle = handle_of(info);

    if (slow || handle->node->remote)
        pool_share(fs->pool);
    return handle;
}

/* Slower than leaving the read to libfuse, but the observer hears of a failure. */
static void read_and_report(fuse_req_t req, Handle *handle, size_t size, off_t offset)
{
    g_autofree char *data = g_malloc(size);
    int result = file_read_at(handle->fd, data, size, offset);

    call_trace(fuse_req_userdata(req), handle->node, "read", result);
    if (result < 0)
        fuse_reply_err(req, -result);
    else
        fuse_reply_buf(req, data, result);
}

static void op_read(fuse_req_t req, fuse_ino_t id G_GNUC_UNUSED, size_t size, off_t offset,
                    struct fuse_file_info *info)
{
    const Fs *fs = fuse_req_userdata(req);
    Handle *handle = start(req, info, false);
    struct fuse_bufvec content = FUSE_BUFVEC_INIT(size);

    if (call_reports_in_full(fs)) {
        read_and_report(req, handle, size, offset);
        return;
    }
    content.buf[0].flags = FUSE_BUF_IS_FD | FUSE_BUF_FD_SEEK | FUSE_BUF_FD_RETRY;
    content.buf[0].fd = handle->fd;
    content.buf[0].pos = offset;
    fuse_reply_data(req, &content, 0);
}

/* Ends a change that cache_change_begin() began. A negative result is answered. */
static bool end_write(Call *call, fuse_req_t req, Handle *handle, const char *op, int result)
{
    Fs *fs = fuse_req_userdata(req);
    Node *node = handle->node;
    struct stat st = {.st_mode = S_IFREG};
    bool report = result >= 0 && (!atomic_exchange(&handle->written, true) || fs->config.exact);

    /* On NFS an fstat would first write the file out. */
    cache_change_end(fs, node, node->remote && !report ? -1 : handle->fd, &st);
    if (handle->privileged)
        cache_expire_attributes(fs, node_id(fs, node));
    if (report) {
        call_begin_report(call, req, op, node_id(fs, node));
        call->place.st = st;
        call_did(call, FS_EVENT_WRITE);
        return call_end(call, result);
    }
    call_trace(fs, node, op, result);
    if (result < 0)
        fuse_reply_err(req, -result);
    return result >= 0;
}

static void write_judged(fuse_req_t req, fuse_ino_t id, Handle *handle, const struct iovec *data,
                         off_t offset)
{
    g_auto(Call) call = {0};

    call_begin_exclusive(&call, req, "write", id, NULL);
    cache_change_begin(call.fs, handle->node);
    int result = judged_write(&call, handle, data->iov_base, data->iov_len, offset);
    cache_change_end(call.fs, handle->node, handle->fd, &call.place.st);
    if (result >= 0)
        call_did(&call, FS_EVENT_WRITE);
    if (call_end(&call, result))
        fuse_reply_write(req, result);
}

static void op_write(fuse_req_t req, fuse_ino_t id, const char *buffer, size_t size, off_t offset,
                     struct fuse_file_info *info)
{
    Fs *fs = fuse_req_userdata(req);
    Handle *handle = start(req, info, false);
    struct iovec data = {.iov_base = (char *)buffer, .iov_len = size};
    /* The kernel's idea of the end is the size it has cached; the host may have appended since. */
    bool append = (info->flags & O_APPEND) && !info->writepage;
    g_auto(Call) call = {0};

    if (handle->judged) {
        write_judged(req, id, handle, &data, append ? -1 : offset);
        return;
    }
    cache_change_begin(fs, handle->node);
    int result = sys(pwritev2(handle->fd, &data, 1, offset, append ? RWF_APPEND : 0));

    if (result > 0 && handle->direct && !info->writepage)
        pages_drop_written(fs, handle, offset, append ? 0 : result);
    if (end_write(&call, req, handle, "write", result))
        fuse_reply_write(req, result);
}

static void op_fallocate(fuse_req_t req, fuse_ino_t id G_GNUC_UNUSED, int mode, off_t offset,
                         off_t length, struct fuse_file_info *info)
{
    Fs *fs = fuse_req_userdata(req);
    Handle *handle = start(req, info, false);
    g_auto(Call) call = {0};

    cache_change_begin(fs, handle->node);
    int result = handle->judged ? -EOPNOTSUPP : sys(fallocate(handle->fd, mode, offset, length));
    if (end_write(&call, req, handle, "fallocate", result))
        fuse_reply_err(req, 0);
}

/* On EOPNOTSUPP or EXDEV the kernel copies by reading and writing. */
static void op_copy_file_range(fuse_req_t req, fuse_ino_t from_id G_GNUC_UNUSED, off_t from_offset,
                               struct fuse_file_info *from, fuse_ino_t id G_GNUC_UNUSED,
                               off_t offset, struct fuse_file_info *info, size_t length, int flags)
{
    Fs *fs = fuse_req_userdata(req);
    Handle *handle = start(req, info, false);
    g_auto(Call) call = {0};
    int result = -EOPNOTSUPP;

    cache_change_begin(fs, handle->node);
    if (!handle->judged)
        result = sys(copy_file_range(handle_of(from)->fd, &from_offset, handle->fd, &offset,
                                     MIN(length, COPY_LIMIT), flags));
    if (end_write(&call, req, handle, "copy_file_range", result))
        fuse_reply_write(req, result);
}

static void op_lseek(fuse_req_t req, fuse_ino_t id G_GNUC_UNUSED, off_t offset, int whence,
                     struct fuse_file_info *info)
{
    Handle *handle = start(req, info, false);
    off_t found = lseek(handle->fd, offset, whence);
    int result = found < 0 ? -errno : 0;

    call_trace(fuse_req_userdata(req), handle->node, "lseek", result);
    if (result < 0)
        fuse_reply_err(req, -result);
    else
        fuse_reply_lseek(req, found);
}

static void op_fsync(fuse_req_t req, fuse_ino_t id G_GNUC_UNUSED, int data_only,
                     struct fuse_file_info *info)
{
    Handle *handle = start(req, info, true);
    int result = sys(data_only ? fdatasync(handle->fd) : fsync(handle->fd));

    call_trace(fuse_req_userdata(req), handle->node, "fsync", result);
    fuse_reply_err(req, -result);
}

static void op_fsyncdir(fuse_req_t req, fuse_ino_t id, int data_only,
                        struct fuse_file_info *info G_GNUC_UNUSED)
{
    g_auto(Call) call = {0};

    call_begin(&call, req, "fsyncdir", id, NULL);
    int result = place_open_node(&call.place, false);
    g_auto(Fd) dir = result < 0 ? result : place_open_listing(&call.place);
    if (!call_end(&call, dir == -ENOENT ? 0 : dir))
        return;
    call_clear(&call);
    pool_share(call.fs->pool);
    fuse_reply_err(req, dir < 0 ? 0 : -sys(data_only ? fdatasync(dir) : fsync(dir)));
}

void ops_add_io(struct fuse_lowlevel_ops *ops)
{
    ops->read = op_read;
    ops->write = op_write;
    ops->fallocate = op_fallocate;
    ops->copy_file_range = op_copy_file_range;
    ops->lseek = op_lseek;
    ops->fsync = op_fsync;
    ops->fsyncdir = op_fsyncdir;
}
