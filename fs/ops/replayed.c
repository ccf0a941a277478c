/*
 * The requests that a replay causes (cache/replay.h). They are answered here, ahead of the real
 * handlers, and change nothing. Should one get past, the gate refuses it.
 */
#include <fcntl.h>

#include "fs/cache/cache.h"
#include "fs/cache/replay.h"
#include "fs/call.h"
#include "fs/ops/ops.h"

static struct fuse_lowlevel_ops real;

/* With what the host has now. An absence is not cached: the host may be about to fill it. */
static bool answer_name(fuse_req_t req, fuse_ino_t dir, const char *name)
{
    struct fuse_entry_param entry;
    g_auto(Call) call = {0};

    if (!replay_is_acting(req))
        return false;
    call_begin(&call, req, "replay", dir, name);
    int result = view_path_stat(&call.at);
    if (result == 0)
        cache_enter(&call.at, &entry);
    call_reply_entry(&call, result, &entry);
    return true;
}

static void op_lookup(fuse_req_t req, fuse_ino_t dir, const char *name)
{
    if (!replay_answer_lookup(req, dir, name) && !answer_name(req, dir, name))
        real.lookup(req, dir, name);
}

static void op_mknod(fuse_req_t req, fuse_ino_t dir, const char *name, mode_t mode, dev_t device)
{
    if (!answer_name(req, dir, name))
        real.mknod(req, dir, name, mode, device);
}

static void op_mkdir(fuse_req_t req, fuse_ino_t dir, const char *name, mode_t mode)
{
    if (!answer_name(req, dir, name))
        real.mkdir(req, dir, name, mode);
}

static void op_symlink(fuse_req_t req, const char *text, fuse_ino_t dir, const char *name)
{
    if (!answer_name(req, dir, name))
        real.symlink(req, text, dir, name);
}

static void op_unlink(fuse_req_t req, fuse_ino_t dir, const char *name)
{
    if (!replay_answer_removal(req, dir, name))
        real.unlink(req, dir, name);
}

static void op_rmdir(fuse_req_t req, fuse_ino_t dir, const char *name)
{
    if (!replay_answer_removal(req, dir, name))
        real.rmdir(req, dir, name);
}

static void op_rename(fuse_req_t req, fuse_ino_t from_dir, const char *from_name, fuse_ino_t dir,
                      const char *name, unsigned flags)
{
    if (!replay_answer_removal(req, dir, name))
        real.rename(req, from_dir, from_name, dir, name, flags);
}

static void op_setattr(fuse_req_t req, fuse_ino_t id, struct stat *wanted, int what,
                       struct fuse_file_info *info)
{
    struct stat shown;
    g_auto(Call) call = {0};

    if (!replay_is_acting(req)) {
        real.setattr(req, id, wanted, what, info);
        return;
    }
    call_begin(&call, req, "replay", id, NULL);
    node_set_touched(call.fs, call.at.node);
    int result = view_path_open_node(&call.at, false);
    if (result == 0)
        cache_attributes(&call.at, call.at.node, &shown);
    else /* the kernel may retry, and whoever waits for us holds Fs.names */
        node_set_touched(call.fs, NULL);
    if (call_end(&call, result))
        fuse_reply_attr(req, &shown, 0);
}

static void op_open(fuse_req_t req, fuse_ino_t id, struct fuse_file_info *info)
{
    const Fs *fs = fuse_req_userdata(req);

    if ((info->flags & O_ACCMODE) == O_RDONLY || !replay_is_acting(req)) {
        real.open(req, id, info);
        return;
    }
    *info = (struct fuse_file_info){.fh = (uintptr_t)fs->no_file, .keep_cache = 1, .noflush = 1};
    fuse_reply_open(req, info);
}

static void op_release(fuse_req_t req, fuse_ino_t id, struct fuse_file_info *info)
{
    const Fs *fs = fuse_req_userdata(req);

    if (handle_of(info) == fs->no_file)
        fuse_reply_err(req, 0);
    else
        real.release(req, id, info);
}

void ops_add_replayed(struct fuse_lowlevel_ops *ops)
{
    real = *ops;
    ops->lookup = op_lookup;
    ops->mknod = op_mknod;
    ops->mkdir = op_mkdir;
    ops->symlink = op_symlink;
    ops->unlink = op_unlink;
    ops->rmdir = op_rmdir;
    ops->rename = op_rename;
    ops->setattr = op_setattr;
    ops->open = op_open;
    ops->release = op_release;
}
