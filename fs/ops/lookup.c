/* Requests that read a name's metadata. */
#include <fcntl.h>
#include <limits.h>
#include <string.h>
#include <sys/statvfs.h>

#include "fs/cache/cache.h"
#include "fs/cache/prefetch.h"
#include "fs/gate.h"
#include "fs/ops/config_lock.h"
#include "fs/ops/ops.h"
#include "fs/record/misses.h"

static void note_absent(Call *call, struct fuse_entry_param *entry)
{
    ViewPath *at = &call->at;
    bool is_hidden = at->sight.access == POLICY_HIDDEN;
    bool is_not_granted =
        is_hidden ? g_str_equal(at->sight.rule->value, "not-granted") : at->backing == BACKING_HOME;

    call->event.kind = is_hidden && !is_not_granted ? FS_EVENT_REFUSED : FS_EVENT_STAT;
    call->event.sight = at->sight;
    call->event.error = ENOENT;
    entry->entry_timeout = cache_enter_absent(at);
    if (is_not_granted && !request_is_from_outside(call->req))
        misses_note(at);
}

static void op_lookup(fuse_req_t req, fuse_ino_t dir, const char *name)
{
    struct fuse_entry_param entry = {0};
    g_auto(Call) call = {0};

    call_begin(&call, req, "lookup", dir, name);
    int result = view_path_stat(&call.at);
    for (unsigned pauses = 0; result == 0 && config_lock_outwait(&call, &pauses);)
        result = view_path_stat(&call.at);
    /* The kernel does not retry the lookup that precedes mkdir, mknod, symlink or link. */
    if (result == -ESTALE && node_may_follow_path(call.fs, call.at.dir))
        result = view_path_stat_by_path(&call.at);
    if (result == 0) {
        cache_enter(&call.at, &entry);
        prefetch_note_lookup(&call.at);
        call_did(&call, FS_EVENT_STAT);
    } else {
        open_forget_retry(req);
        call.event.kind = FS_EVENT_STAT;
    }
    if (result == -ENOENT) {
        note_absent(&call, &entry);
        result = 0;
    }
    call_reply_entry(&call, result, &entry);
}

static void op_forget_multi(fuse_req_t req, size_t count, struct fuse_forget_data *forgets)
{
    Fs *fs = fuse_req_userdata(req);

    pthread_mutex_lock(&fs->lock);
    for (size_t i = 0; i < count; i++)
        node_forget(fs, node_from_id(fs, forgets[i].ino), forgets[i].nlookup);
    pthread_mutex_unlock(&fs->lock);
    fuse_reply_none(req);
}

static void op_forget(fuse_req_t req, fuse_ino_t id, uint64_t lookups)
{
    op_forget_multi(req, 1, &(struct fuse_forget_data){.ino = id, .nlookup = lookups});
}

/* A directory or FIFO that was removed can still be open, though we get no handle for it. */
static bool describe_removed(ViewPath *at)
{
    Node *node = at->node;

    HOLD(&at->fs->lock);
    if (!node->removed || S_ISREG(node->type) || S_ISLNK(node->type))
        return false;
    at->replaced = true;
    at->st = (struct stat){
        .st_dev = node->dev,
        .st_ino = node->ino,
        .st_mode = node->type | (S_ISDIR(node->type) ? 0700 : 0600),
        .st_uid = at->fs->uid,
        .st_gid = at->fs->gid,
    };
    return true;
}

static void op_getattr(fuse_req_t req, fuse_ino_t id, struct fuse_file_info *info G_GNUC_UNUSED)
{
    struct stat shown;
    double lifetime = 0;
    g_auto(Call) call = {0};

    call_begin(&call, req, "getattr", id, NULL);
    int result = describe_removed(&call.at) ? 0 : view_path_open_node(&call.at, false);
    call.event.kind = FS_EVENT_STAT;
    call.event.asks_attributes = true;
    if (result == 0) {
        lifetime = cache_attributes(&call.at, call.at.node, &shown);
        call_did(&call, FS_EVENT_STAT);
    }
    if (call_end(&call, result))
        fuse_reply_attr(req, &shown, lifetime);
}

static void op_readlink(fuse_req_t req, fuse_ino_t id)
{
    char target[PATH_MAX + 1];
    g_auto(Call) call = {0};

    call_begin(&call, req, "readlink", id, NULL);
    int result = view_path_open_node(&call.at, false);
    if (result == 0 && call.at.replaced)
        cache_disown(&call.at);
    if (result == 0)
        result = sys(readlinkat(call.at.fd, "", target, PATH_MAX));
    if (result >= 0) {
        target[result] = '\0';
        call_did(&call, FS_EVENT_READLINK);
    }
    if (call_end(&call, result))
        fuse_reply_readlink(req, target);
}

static int check_access(Call *call, int mask)
{
    ViewPath *at = &call->at;
    int result = view_path_open_node(at, false);

    if (result < 0)
        return result;
    call_did(call, FS_EVENT_STAT);
    if ((mask & W_OK) && !gate_would_write(at, at->st.st_mode))
        return -EROFS;
    if (at->fd < 0)
        return (mask & X_OK) && !S_ISDIR(at->st.st_mode) ? -EACCES : 0;
    return view_path_access(at, mask);
}

static void op_access(fuse_req_t req, fuse_ino_t id, int mask)
{
    g_auto(Call) call = {0};

    call_begin(&call, req, "access", id, NULL);
    call_reply(&call, check_access(&call, mask));
}

static void op_statfs(fuse_req_t req, fuse_ino_t id)
{
    struct statvfs about = {.f_bsize = 4096, .f_frsize = 4096, .f_namemax = NAME_MAX};
    g_auto(Call) call = {0};

    call_begin(&call, req, "statfs", id, NULL);
    int result = view_path_open_node(&call.at, false);
    int fd = call.at.backing == BACKING_HOME ? call.fs->config.home_fd : call.at.fd;
    if (result == 0 && fd >= 0)
        result = sys(fstatvfs(fd, &about));
    if (call_end(&call, result))
        fuse_reply_statfs(req, &about);
}

void ops_add_lookup(struct fuse_lowlevel_ops *ops)
{
    ops->lookup = op_lookup;
    ops->forget = op_forget;
    ops->forget_multi = op_forget_multi;
    ops->getattr = op_getattr;
    ops->readlink = op_readlink;
    ops->access = op_access;
    ops->statfs = op_statfs;
}
