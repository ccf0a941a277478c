/* Requests on the content of open files. The gate allows a write because of its open. */
#include <fcntl.h>

#include "fs/cache/pages.h"
#include "fs/core/handle.h"
#include "fs/core/pool.h"
#include "fs/gate.h"
#include "fs/ops/ops.h"
#include "fs/record/report.h"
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

static int change_content(Call *call, Handle *handle, off_t offset, int flags, ChangeWrite write)
{
    return gate_apply(call, (Change){.kind = CHANGE_WRITE,
                                     .type = S_IFREG,
                                     .handle = handle,
                                     .flags = flags,
                                     .offset = offset,
                                     .write = write});
}

/*
 * A ref or a pointer is complete with its one line. Few programs check a close, so that is
 * published now, and a refusal is the write's.
 */
static bool completes_draft(const Handle *handle, const char *data, size_t size, off_t offset)
{
    return handle->draft && !handle->draft->is_config && offset == 0 && size > 0 &&
           memchr(data, '\n', size) == data + size - 1 && !memchr(data, '\0', size);
}

static void op_write(fuse_req_t req, fuse_ino_t id G_GNUC_UNUSED, const char *data, size_t size,
                     off_t offset, struct fuse_file_info *info)
{
    Handle *handle = handle_of(info);
    /* The kernel's idea of the end is the size it has cached; the host may have appended since. */
    bool appends = (info->flags & O_APPEND) && !info->writepage;
    g_auto(Call) call = {0};

    call_begin_open(&call, req, "write", handle);
    int result = change_content(&call, handle, appends ? -1 : offset, 0,
                                (ChangeWrite){WRITE_DATA, size, info->writepage, .data = data});
    if (result > 0 && completes_draft(handle, data, size, offset))
        result = open_close_draft(req, "write", handle, true) ?: result;
    if (result > 0 && handle->direct && !handle->draft)
        pages_drop_written(call.fs, handle, appends ? 0 : offset, appends ? 0 : result);
    /*
     * The kernel writes a mapping out long after the program has changed it, and takes a short
     * write for a whole one. Unless the program asks with msync(), only the user can be told.
     */
    if (result < 0 && info->writepage) {
        call_find_path(&call);
        call.event.kind = FS_EVENT_LOST;
        call.event.detail = "what a program wrote through a mapping is lost";
    }
    if (call_end(&call, result))
        fuse_reply_write(req, info->writepage ? size : (size_t)result);
}

static void op_fallocate(fuse_req_t req, fuse_ino_t id G_GNUC_UNUSED, int mode, off_t offset,
                         off_t length, struct fuse_file_info *info)
{
    Handle *handle = handle_of(info);
    bool only_extends = !(mode & ~FALLOC_FL_KEEP_SIZE);
    g_auto(Call) call = {0};

    call_begin_open(&call, req, "fallocate", handle);
    call_reply(&call, change_content(&call, handle, only_extends ? -1 : offset, mode,
                                     (ChangeWrite){WRITE_ALLOCATE, length, .start = offset}));
}

/* On EOPNOTSUPP or EXDEV the kernel copies by reading and writing. */
static void op_copy_file_range(fuse_req_t req, fuse_ino_t from_id G_GNUC_UNUSED, off_t from_offset,
                               struct fuse_file_info *from, fuse_ino_t id G_GNUC_UNUSED,
                               off_t offset, struct fuse_file_info *info, size_t length,
                               int flags G_GNUC_UNUSED)
{
    Handle *handle = handle_of(info);
    ChangeWrite copy = {WRITE_COPY, MIN(length, COPY_LIMIT), .fd = handle_of(from)->fd,
                        .start = from_offset};
    g_auto(Call) call = {0};

    call_begin_open(&call, req, "copy_file_range", handle);
    int result = change_content(&call, handle, offset, 0, copy);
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
    Fs *fs = fuse_req_userdata(req);
    Handle *handle = start(req, info, true);

    /* If the name later gets a copy of this file, that is synced too. */
    pthread_mutex_lock(&fs->lock);
    handle->node->synced = true;
    pthread_mutex_unlock(&fs->lock);

    int result = handle->draft ? open_close_draft(req, "fsync", handle, true)
                               : sys(data_only ? fdatasync(handle->fd) : fsync(handle->fd));
    report_operation(fs, handle->node, "fsync", result);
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
