/* Requests on the content of open files. The gate allows a write because of its open. */
#include <fcntl.h>
#include <sys/uio.h>

#include "fs/cache/pages.h"
#include "fs/core/handle.h"
#include "fs/core/pool.h"
#include "fs/gate.h"
#include "fs/ops/ops.h"
#include "fs/record/report.h"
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

    report_operation(fuse_req_userdata(req), handle->node, "read", result);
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

    if (report_is_full(fs)) {
        read_and_report(req, handle, size, offset);
        return;
    }
    content.buf[0].flags = FUSE_BUF_IS_FD | FUSE_BUF_FD_SEEK | FUSE_BUF_FD_RETRY;
    content.buf[0].fd = handle->fd;
    content.buf[0].pos = offset;
    fuse_reply_data(req, &content, 0);
}

static int begin_write(Call *call, Handle *handle, off_t offset)
{
    return gate_begin(
        call, (Change){.kind = CHANGE_WRITE, .type = S_IFREG, .handle = handle, .offset = offset});
}

static int write_plain(Call *call, Handle *handle, const struct iovec *data, off_t offset)
{
    int result = begin_write(call, handle, offset);

    if (result < 0)
        return result;
    result = sys(pwritev2(handle->fd, data, 1, MAX(offset, 0), offset < 0 ? RWF_APPEND : 0));
    if (result > 0 && handle->direct)
        pages_drop_written(call->fs, handle, MAX(offset, 0), offset < 0 ? 0 : result);
    return gate_commit(call, result);
}

/*
 * The kernel writes a mapping out long after the program has changed it, and takes a short write
 * for a whole one. Unless the program asks with msync(), only the user can be told of a failure.
 */
static int write_pages(Call *call, Handle *handle, const char *data, size_t size, off_t offset)
{
    int result = begin_write(call, handle, offset);

    if (result == 0)
        result = gate_commit(call, file_write_at(handle->fd, data, size, offset));
    if (result == 0)
        return (int)size;
    call_find_path(call);
    call->event.kind = FS_EVENT_LOST;
    call->event.detail = "what a program wrote through a mapping is lost";
    return result;
}

static void op_write(fuse_req_t req, fuse_ino_t id, const char *buffer, size_t size, off_t offset,
                     struct fuse_file_info *info)
{
    Handle *handle = handle_of(info);
    g_auto(Call) call = {0};
    int result;

    /* The kernel's idea of the end is the size it has cached; the host may have appended since. */
    if ((info->flags & O_APPEND) && !info->writepage)
        offset = -1;
    if (handle->validation) {
        call_begin_exclusive(&call, req, "write", id, NULL);
        result = validated_write(&call, handle, buffer, size, offset);
    } else {
        call_begin_open(&call, req, "write", handle);
        result = info->writepage
                     ? write_pages(&call, handle, buffer, size, offset)
                     : write_plain(&call, handle, &(struct iovec){(char *)buffer, size}, offset);
    }
    if (call_end(&call, result))
        fuse_reply_write(req, result);
}

/* For the ways to write that cannot be validated. */
static int begin_plain(Call *call, fuse_req_t req, const char *op, Handle *handle, off_t offset)
{
    call_begin_open(call, req, op, handle);
    if (handle->validation)
        return -EOPNOTSUPP;
    return begin_write(call, handle, offset);
}

static void op_fallocate(fuse_req_t req, fuse_ino_t id G_GNUC_UNUSED, int mode, off_t offset,
                         off_t length, struct fuse_file_info *info)
{
    Handle *handle = handle_of(info);
    g_auto(Call) call = {0};
    int result =
        begin_plain(&call, req, "fallocate", handle, mode & ~FALLOC_FL_KEEP_SIZE ? offset : -1);

    if (result == 0)
        result = gate_commit(&call, sys(fallocate(handle->fd, mode, offset, length)));
    call_reply(&call, result);
}

/* On EOPNOTSUPP or EXDEV the kernel copies by reading and writing. */
static void op_copy_file_range(fuse_req_t req, fuse_ino_t from_id G_GNUC_UNUSED, off_t from_offset,
                               struct fuse_file_info *from, fuse_ino_t id G_GNUC_UNUSED,
                               off_t offset, struct fuse_file_info *info, size_t length, int flags)
{
    Handle *handle = handle_of(info);
    g_auto(Call) call = {0};
    int result = begin_plain(&call, req, "copy_file_range", handle, offset);

    if (result == 0)
        result =
            gate_commit(&call, sys(copy_file_range(handle_of(from)->fd, &from_offset, handle->fd,
                                                   &offset, MIN(length, COPY_LIMIT), flags)));
    if (call_end(&call, result))
        fuse_reply_write(req, result);
}

static void op_lseek(fuse_req_t req, fuse_ino_t id G_GNUC_UNUSED, off_t offset, int whence,
                     struct fuse_file_info *info)
{
    Handle *handle = start(req, info, false);
    off_t found = lseek(handle->fd, offset, whence);
    int result = found < 0 ? -errno : 0;

    report_operation(fuse_req_userdata(req), handle->node, "lseek", result);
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

    report_operation(fuse_req_userdata(req), handle->node, "fsync", result);
    fuse_reply_err(req, -result);
}

static void op_fsyncdir(fuse_req_t req, fuse_ino_t id, int data_only,
                        struct fuse_file_info *info G_GNUC_UNUSED)
{
    g_auto(Call) call = {0};

    call_begin(&call, req, "fsyncdir", id, NULL);
    int result = view_path_open_node(&call.at, false);
    g_auto(Fd) dir = result < 0 ? result : view_path_open_listing(&call.at);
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
