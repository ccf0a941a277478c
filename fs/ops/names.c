/* Requests that make or remove a name. */
#include <fcntl.h>

#include "fs/cache/cache.h"
#include "fs/cache/replay.h"
#include "fs/cache/watch.h"
#include "fs/call.h"
#include "fs/core/handle.h"
#include "fs/ops/ops.h"
#include "policy/base/file.h"
#include "policy/base/open.h"

#define SMALL_FILE_BLOCKS 128

typedef struct {
    mode_t mode;
    dev_t device;
    const char *target; /* of a symlink */
} NewName;

static int make_on_host(const Call *call, const NewName *new)
{
    const Place *place = &call->place;

    if (call->source.path)
        return sys(linkat(AT_FDCWD, fd_path(call->source.fd).text, place->dir_fd, place->name,
                          AT_SYMLINK_FOLLOW));
    if (new->target)
        return sys(symlinkat(new->target, place->dir_fd, place->name));
    call_use_umask(call);
    if (S_ISDIR(new->mode))
        return sys(mkdirat(place->dir_fd, place->name, new->mode &ALLPERMS));
    return sys(mknodat(place->dir_fd, place->name, new->mode, new->device));
}

/* For a call that the policy has allowed. */
static int make(Call *call, const NewName *new, struct fuse_entry_param *entry)
{
    Place *place = &call->place;
    int result = place_open_dir(place);

    if (result < 0)
        return result;

    Expectation expected = watch_expect(place, IN_CREATE);
    result = watch_outcome(&expected, make_on_host(call, new));
    if (result == 0)
        result = place_stat(place);
    if (result < 0)
        return result;
    cache_mark_own(call->fs, cache_enter(place, entry), &place->st);
    call_did(call, FS_EVENT_CREATE);
    return 0;
}

static void handle_make(fuse_req_t req, const char *op, fuse_ino_t dir, const char *name,
                        const NewName *new)
{
    struct fuse_entry_param entry;
    g_auto(Call) call = {0};
    int result;

    call_begin(&call, req, op, dir, name);
    if (replay_is_acting(req)) {
        if ((result = place_stat(&call.place)) == 0)
            cache_enter(&call.place, &entry);
    } else {
        PolicyChange change = {
            .op = POLICY_CREATE,
            .type = new->mode &S_IFMT,
            .path = call.place.path,
            .link_text = new->target,
        };

        if ((result = call_allow(&call, &change, true)) == 0)
            result = make(&call, new, &entry);
    }
    call_reply_entry(&call, result, &entry);
}

static void op_mknod(fuse_req_t req, fuse_ino_t dir, const char *name, mode_t mode, dev_t device)
{
    handle_make(req, "mknod", dir, name, &(NewName){.mode = mode, .device = device});
}

static void op_mkdir(fuse_req_t req, fuse_ino_t dir, const char *name, mode_t mode)
{
    handle_make(req, "mkdir", dir, name, &(NewName){.mode = S_IFDIR | mode});
}

static void op_symlink(fuse_req_t req, const char *target, fuse_ino_t dir, const char *name)
{
    handle_make(req, "symlink", dir, name, &(NewName){.mode = S_IFLNK, .target = target});
}

static int link_file(Call *call, struct fuse_entry_param *entry)
{
    Place *source = &call->source;
    /* Only by its path: that is what the policy judges. */
    int result = place_open_path(source, O_PATH);
    PolicyChange change = {
        .op = POLICY_LINK,
        .type = source->node->type,
        .path = source->path,
        .to = call->place.path,
    };

    if (result == 0)
        result = call_allow(call, &change, false);
    if (result == 0 && place_trees_differ(source, &call->place))
        result = -EXDEV;
    if (result == 0)
        result = source->fd < 0 ? -EROFS : make(call, &(NewName){0}, entry);
    if (result == 0)
        cache_expire_aliases(call->fs, &source->st, node_from_id(call->fs, entry->ino));
    return result;
}

static void op_link(fuse_req_t req, fuse_ino_t id, fuse_ino_t dir, const char *name)
{
    struct fuse_entry_param entry;
    g_auto(Call) call = {0};

    call_begin(&call, req, "link", dir, name);
    place_of_node(&call.source, call.fs, node_from_id(call.fs, id));
    call_reply_entry(&call, link_file(&call, &entry), &entry);
}

static int remove_name(Call *call, int flags)
{
    Place *place = &call->place;
    int result = call->remote ? place_stat(place) : place_open_name(place);

    /* A small file is freed when `fd` is closed, after the answer. A large one's space may be
     * needed. */
    if (place->st.st_blocks > SMALL_FILE_BLOCKS)
        fd_clear(&place->fd);
    if (result == 0)
        result = call_allow_here(call, POLICY_REMOVE, place->st.st_mode, false);
    if (result == 0)
        result = place_open_dir(place);
    if (result < 0)
        return result;

    Expectation expected = watch_expect(place, IN_DELETE);
    result = watch_outcome(&expected, sys(unlinkat(place->dir_fd, place->name, flags)));
    if (result < 0)
        return result;
    cache_remove(place);
    call_did(call, FS_EVENT_REMOVE);
    return 0;
}

static void handle_remove(fuse_req_t req, fuse_ino_t dir, const char *name, int flags)
{
    Fs *fs = fuse_req_userdata(req);
    g_auto(Call) call = {0};

    if (replay_answer_removal(req, dir, name))
        return;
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
