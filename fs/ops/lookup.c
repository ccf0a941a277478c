/* Requests that read a name's metadata. */
#include <fcntl.h>
#include <limits.h>
#include <string.h>
#include <sys/statvfs.h>
#include <sys/syscall.h>

#include "fs/cache/cache.h"
#include "fs/cache/negative.h"
#include "fs/cache/prefetch.h"
#include "fs/cache/replay.h"
#include "fs/call.h"
#include "fs/ops/ops.h"

static bool is_hidden_on_purpose(const Place *place)
{
    return place->sight.access == POLICY_HIDDEN &&
           strcmp(place->sight.rule->value, "not-granted") != 0;
}

static void note_absent(Call *call, struct fuse_entry_param *entry)
{
    Place *place = &call->place;

    call->event.kind = is_hidden_on_purpose(place) ? FS_EVENT_REFUSED : FS_EVENT_STAT;
    call->event.sight = place->sight;
    call->event.error = ENOENT;
    *entry = (struct fuse_entry_param){.entry_timeout = absence_note(place)};
}

static void op_lookup(fuse_req_t req, fuse_ino_t dir, const char *name)
{
    struct fuse_entry_param entry = {0};
    g_auto(Call) call = {0};

    if (replay_answer_lookup(req, dir, name))
        return;
    call_begin(&call, req, "lookup", dir, name);
    int result = place_stat(&call.place);
    /* The kernel does not retry the lookup that precedes mkdir, mknod, symlink or link. */
    if (result == -ESTALE && place_may_follow_path(call.fs, call.place.dir))
        result = place_stat_by_path(&call.place);
    if (result == 0) {
        cache_enter(&call.place, &entry);
        prefetch_note_lookup(&call.place);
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
static bool describe_removed(Place *place)
{
    Node *node = place->node;

    HOLD(&place->fs->lock);
    if (!node->removed || S_ISREG(node->type) || S_ISLNK(node->type))
        return false;
    place->astray = true;
    place->st = (struct stat){
        .st_dev = node->dev,
        .st_ino = node->ino,
        .st_mode = node->type | (S_ISDIR(node->type) ? 0700 : 0600),
        .st_uid = place->fs->uid,
        .st_gid = place->fs->gid,
    };
    return true;
}

static void op_getattr(fuse_req_t req, fuse_ino_t id, struct fuse_file_info *info G_GNUC_UNUSED)
{
    struct stat shown;
    double lifetime = 0;
    g_auto(Call) call = {0};

    call_begin(&call, req, "getattr", id, NULL);
    int result = describe_removed(&call.place) ? 0 : place_open_node(&call.place, false);
    call.event.kind = FS_EVENT_STAT;
    if (result == 0) {
        lifetime = cache_attributes(&call.place, call.place.node, &shown);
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
    int result = place_open_node(&call.place, false);
    /* The kernel keeps the target with the node, so it has to be the node's own. */
    if (result == 0 && call.place.astray)
        result = -ESTALE;
    if (result == 0)
        result = sys(readlinkat(call.place.fd, "", target, PATH_MAX));
    if (result >= 0) {
        target[result] = '\0';
        call_did(&call, FS_EVENT_READLINK);
    }
    if (call_end(&call, result))
        fuse_reply_readlink(req, target);
}

static bool may_write(const Place *place)
{
    PolicyChange change = {.op = POLICY_WRITE, .type = S_IFREG, .path = place->path};

    if (S_ISREG(place->st.st_mode))
        return policy_decide(place->fs->config.policy, &change).error == 0;
    return place->sight.access == POLICY_RW || place->sight.source == POLICY_FROM_HOME;
}

static int check_access(Call *call, int mask)
{
    Place *place = &call->place;
    int result = place_open_node(place, false);

    if (result < 0)
        return result;
    call_did(call, FS_EVENT_STAT);
    if ((mask & W_OK) && !may_write(place))
        return -EROFS;
    if (place->fd < 0)
        return (mask & X_OK) && !S_ISDIR(place->st.st_mode) ? -EACCES : 0;
    return sys(syscall(SYS_faccessat2, place->fd, "", mask, AT_EMPTY_PATH | AT_EACCESS));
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
    int result = place_open_node(&call.place, false);
    int fd = call.place.sight.source == POLICY_FROM_HOME ? call.fs->config.home_fd : call.place.fd;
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
