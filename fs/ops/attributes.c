/* Requests that set attributes, and those for extended attributes. */
#include <fcntl.h>
#include <linux/limits.h>
#include <sys/xattr.h>

#include "fs/cache/cache.h"
#include "fs/cache/reconcile.h"
#include "fs/cache/replay.h"
#include "fs/call.h"
#include "fs/core/handle.h"
#include "fs/ops/ops.h"
#include "fs/validated.h"
#include "policy/base/file.h"
#include "policy/base/open.h"

#define SET_OWNER (FUSE_SET_ATTR_UID | FUSE_SET_ATTR_GID)
#define SET_TIMES (FUSE_SET_ATTR_ATIME | FUSE_SET_ATTR_MTIME)

/* Finds the file, asks the policy, and begins the change; end_change() must follow success. */
static int begin_change(Call *call, PolicyOp op, const Handle *handle)
{
    Place *place = &call->place;
    int result;

    if (handle) {
        place->fd = fcntl(handle->fd, F_DUPFD_CLOEXEC, 0);
        result = place->fd < 0 ? -errno : sys(fstat(place->fd, &place->st));
    } else {
        result = place_open_node(place, true);
    }
    /* Like a write, ftruncate was allowed by the open; the file's last path may be long gone. */
    if (result == 0 && !(handle && handle_writes(handle) && !handle->judged))
        result = call_allow_here(call, op, place->st.st_mode, op == POLICY_WRITE);
    if (result == 0 && place->fd < 0)
        result = -EROFS;
    if (result < 0)
        return result;
    call->before = place->st;
    call->event.before = &call->before;
    cache_change_begin(call->fs, place->node);
    return 0;
}

static int end_change(Call *call, FsEventKind kind, int result)
{
    Place *place = &call->place;
    int after = cache_change_end(call->fs, place->node, place->fd, &place->st);

    if (result == 0)
        call_did(call, kind);
    return result < 0 ? result : after;
}

static int set_size(Call *call, const Handle *handle, off_t size)
{
    if (call->decision.validation)
        return judged_truncate(call, size);
    if (handle && handle_writes(handle))
        return sys(ftruncate(handle->fd, size));
    return sys(truncate(fd_path(call->place.fd).text, size));
}

/* Where every file shows the caller's ids, asking for those asks for no change. */
static int set_owner(const Call *call, const struct stat *wanted, int what)
{
    const Fs *fs = call->fs;
    bool own = fs->config.own_ids;
    bool set_uid = (what & FUSE_SET_ATTR_UID) && !(own && wanted->st_uid == fs->uid);
    bool set_gid = (what & FUSE_SET_ATTR_GID) && !(own && wanted->st_gid == fs->gid);

    return sys(fchownat(call->place.fd, "", set_uid ? wanted->st_uid : (uid_t)-1,
                        set_gid ? wanted->st_gid : (gid_t)-1, AT_EMPTY_PATH));
}

static struct timespec time_to_set(struct timespec wanted, bool set, bool now)
{
    return set && !now ? wanted : (struct timespec){.tv_nsec = now ? UTIME_NOW : UTIME_OMIT};
}

static int set_times(int fd, const struct stat *wanted, int what)
{
    const struct timespec times[] = {
        time_to_set(wanted->st_atim, what & FUSE_SET_ATTR_ATIME, what & FUSE_SET_ATTR_ATIME_NOW),
        time_to_set(wanted->st_mtim, what & FUSE_SET_ATTR_MTIME, what & FUSE_SET_ATTR_MTIME_NOW),
    };

    return sys(utimensat(fd, "", times, AT_EMPTY_PATH));
}

static int apply(Call *call, const Handle *handle, const struct stat *wanted, int what)
{
    int fd = call->place.fd;
    int result = 0;

    if (what & FUSE_SET_ATTR_SIZE)
        return set_size(call, handle, wanted->st_size);
    /* chown(-1, -1) arrives with nothing to set. */
    if ((what & SET_OWNER) || !(what & (FUSE_SET_ATTR_MODE | SET_TIMES)))
        result = set_owner(call, wanted, what);
    if (result == 0 && (what & FUSE_SET_ATTR_MODE))
        result = sys(chmod(fd_path(fd).text, wanted->st_mode & ALLPERMS));
    if (result == 0 && (what & SET_TIMES))
        result = set_times(fd, wanted, what);
    return result;
}

static void op_setattr(fuse_req_t req, fuse_ino_t id, struct stat *wanted, int what,
                       struct fuse_file_info *info)
{
    bool resize = what & FUSE_SET_ATTR_SIZE;
    const Handle *handle = info && resize ? handle_of(info) : NULL;
    struct stat shown;
    g_auto(Call) call = {0};
    int result;

    /* A guard that finds a file unreadable looks at its mode, which must not change in between. */
    if (what & FUSE_SET_ATTR_MODE)
        call_begin_exclusive(&call, req, "setattr", id, NULL);
    else
        call_begin(&call, req, resize ? "truncate" : "setattr", id, NULL);
    if (replay_is_acting(req)) {
        replay_note_attributes(call.fs, call.place.node);
        result = place_open_node(&call.place, false);
        /* The kernel may retry, and whoever waits for us holds Fs.names. */
        if (result < 0)
            replay_note_attributes(call.fs, NULL);
    } else if ((result = begin_change(&call, resize ? POLICY_WRITE : POLICY_ATTRIBUTES, handle)) ==
               0) {
        result = end_change(&call, resize ? FS_EVENT_WRITE : FS_EVENT_ATTRIBUTES,
                            apply(&call, handle, wanted, what));
    }
    if (result == 0) {
        cache_attributes(&call.place, call.place.node, &shown);
        if (what & FUSE_SET_ATTR_MODE)
            reconcile_permissions(call.fs, call.place.node, &call.place.st);
    }
    /* The kernel takes this answer even after an invalidation has overtaken it, so it may not last.
     */
    if (call_end(&call, result))
        fuse_reply_attr(req, &shown, 0);
}

/* Removes the attribute when `value` is NULL. */
static void change_xattr(fuse_req_t req, fuse_ino_t id, const char *name, const char *value,
                         size_t size, int flags)
{
    g_auto(Call) call = {0};

    call_begin(&call, req, value ? "setxattr" : "removexattr", id, NULL);
    int result = begin_change(&call, POLICY_ATTRIBUTES, NULL);
    if (result == 0) {
        FdPath path = fd_path(call.place.fd);

        result = sys(value ? setxattr(path.text, name, value, size, flags)
                           : removexattr(path.text, name));
        result = end_change(&call, FS_EVENT_ATTRIBUTES, result);
        /* An access ACL is also the mode. */
        cache_expire_attributes(call.fs, id);
    }
    call_reply(&call, result);
}

static void op_removexattr(fuse_req_t req, fuse_ino_t id, const char *name)
{
    change_xattr(req, id, name, NULL, 0, 0);
}

/* Lists the names when `name` is NULL. */
static void read_xattr(fuse_req_t req, fuse_ino_t id, const char *name, size_t size)
{
    g_autofree char *value = g_malloc(size);
    g_auto(Call) call = {0};

    call_begin(&call, req, name ? "getxattr" : "listxattr", id, NULL);
    int result = place_open_node(&call.place, false);
    if (result == 0) {
        FdPath path = fd_path(call.place.fd);

        call_did(&call, FS_EVENT_XATTR);
        if (call.place.fd < 0)
            result = name ? -ENODATA : 0;
        else if (name)
            result = sys(getxattr(path.text, name, value, size));
        else
            result = sys(listxattr(path.text, value, size));
    }
    if (!call_end(&call, result))
        return;
    if (size == 0)
        fuse_reply_xattr(req, result);
    else
        fuse_reply_buf(req, value, result);
}

static void op_listxattr(fuse_req_t req, fuse_ino_t id, size_t size)
{
    read_xattr(req, id, NULL, size);
}

void ops_add_attributes(struct fuse_lowlevel_ops *ops)
{
    ops->setattr = op_setattr;
    ops->setxattr = change_xattr;
    ops->removexattr = op_removexattr;
    ops->getxattr = read_xattr;
    ops->listxattr = op_listxattr;
}
