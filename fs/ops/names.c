/* Requests that make or remove a name. */
#include <fcntl.h>

#include "fs/cache/cache.h"
#include "fs/core/handle.h"
#include "fs/gate.h"
#include "fs/ops/ops.h"

#define SMALL_FILE_BLOCKS 128

static int make(Call *call, Change change, struct fuse_entry_param *entry)
{
    int result = gate_apply(call, change);

    if (result == 0)
        cache_mark_own(call->fs, cache_enter(&call->at, entry), &call->at.st);
    return result;
}

static void handle_make(fuse_req_t req, const char *op, fuse_ino_t dir, const char *name,
                        Change change)
{
    struct fuse_entry_param entry;
    g_auto(Call) call = {0};

    change.kind = CHANGE_CREATE;
    call_begin(&call, req, op, dir, name);
    if (!S_ISLNK(change.type))
        call_use_umask(&call);
    call_reply_entry(&call, make(&call, change, &entry), &entry);
}

static void op_mknod(fuse_req_t req, fuse_ino_t dir, const char *name, mode_t mode, dev_t device)
{
    handle_make(req, "mknod", dir, name, (Change){.type = mode, .mode = mode, .device = device});
}

static void op_mkdir(fuse_req_t req, fuse_ino_t dir, const char *name, mode_t mode)
{
    handle_make(req, "mkdir", dir, name, (Change){.type = S_IFDIR, .mode = mode});
}

static void op_symlink(fuse_req_t req, const char *target, fuse_ino_t dir, const char *name)
{
    handle_make(req, "symlink", dir, name, (Change){.type = S_IFLNK, .link_text = target});
}

static int link_file(Call *call, struct fuse_entry_param *entry)
{
    ViewPath *source = &call->source;
    /* Only by its path: that is what the policy decides on. */
    int result = view_path_open(source, O_PATH);

    if (result == 0)
        result = make(call, (Change){.kind = CHANGE_LINK, .type = source->node->type}, entry);
    if (result == 0)
        cache_expire_aliases(call->fs, &source->st, node_from_id(call->fs, entry->ino));
    return result;
}

static void op_link(fuse_req_t req, fuse_ino_t id, fuse_ino_t dir, const char *name)
{
    struct fuse_entry_param entry;
    g_auto(Call) call = {0};

    call_begin(&call, req, "link", dir, name);
    view_path_of_node(&call.source, call.fs, node_from_id(call.fs, id));
    call_reply_entry(&call, link_file(&call, &entry), &entry);
}

static int remove_name(Call *call, int flags)
{
    ViewPath *at = &call->at;
    int result = call->remote ? view_path_stat(at) : view_path_open_name(at);

    /* A small file is freed after the answer, with `fd`. A large one's space may be needed. */
    if (at->st.st_blocks > SMALL_FILE_BLOCKS)
        fd_clear(&at->fd);
    /* The host has swapped a file for a directory, or back, since the kernel looked. */
    if (result == 0 && S_ISDIR(at->st.st_mode) != (flags == AT_REMOVEDIR))
        return flags ? -ENOTDIR : -EISDIR;
    return result ?: gate_apply(call, (Change){.kind = CHANGE_REMOVE, .type = at->st.st_mode});
}

static void handle_remove(fuse_req_t req, fuse_ino_t dir, const char *name, int flags)
{
    Fs *fs = fuse_req_userdata(req);
    g_auto(Call) call = {0};

    handle_await_close(fs, node_from_id(fs, dir), name);
    call_begin(&call, req, flags ? "rmdir" : "unlink", dir, name);
    call_reply(&call, remove_name(&call, flags));
}

static void op_unlink(fuse_req_t req, fuse_ino_t dir, const char *name)
{
    handle_remove(req, dir, name, 0);
}

static void op_rmdir(fuse_req_t req, fuse_ino_t dir, const char *name)
{
    handle_remove(req, dir, name, AT_REMOVEDIR);
}

void ops_add_names(struct fuse_lowlevel_ops *ops)
{
    ops->mknod = op_mknod;
    ops->mkdir = op_mkdir;
    ops->symlink = op_symlink;
    ops->link = op_link;
    ops->unlink = op_unlink;
    ops->rmdir = op_rmdir;
}
