/* Requests that set attributes, and those for extended attributes. */
#include <fcntl.h>
#include <linux/limits.h>
#include <sys/xattr.h>

#include "fs/cache/cache.h"
#include "fs/cache/reconcile.h"
#include "fs/core/handle.h"
#include "fs/gate.h"
#include "fs/hold/hold.h"
#include "fs/ops/ops.h"
#include "fs/validated.h"
#include "policy/base/file.h"
#include "policy/base/open.h"

#define SET_OWNER (FUSE_SET_ATTR_UID | FUSE_SET_ATTR_GID)
#define SET_TIMES (FUSE_SET_ATTR_ATIME | FUSE_SET_ATTR_MTIME)

/* Finds the file, and enters the gate. */
static int begin_change(Call *call, ChangeKind kind, Handle *handle, off_t size)
{
    ViewPath *at = &call->at;
    int result;

    if (handle) {
        at->fd = fcntl(handle->fd, F_DUPFD_CLOEXEC, 0);
        result = at->fd < 0 ? -errno : sys(fstat(at->fd, &at->st));
    } else {
        result = view_path_open_node(at, true);
    }
    /* Like a write, ftruncate was allowed by the open; the file's last path may be long gone. */
    bool allowed = handle && handle_writes(handle) && !handle->validation;
    Change change = {
        .kind = kind, .type = at->st.st_mode, .handle = allowed ? handle : NULL, .offset = size};
    change.hold = result == 0 && handle && handle->validation && hold_needs_store(at, at->fd);
    return result < 0 ? result : gate_begin(call, change);
}

static int set_size(Call *call, const Handle *handle, off_t size)
{
    if (call->decision.validation)
        return validated_truncate(call, size);
    if (handle && handle_writes(handle))
        return sys(ftruncate(handle->fd, size));
    return sys(truncate(fd_path(call->at.fd).text, size));
}

/* Where every file shows the caller's ids, asking for those asks for no change. */
static int set_owner(const Call *call, const struct stat *wanted, int what)
{
    const Fs *fs = call->fs;
    bool own = fs->config.own_ids;
    bool set_uid = (what & FUSE_SET_ATTR_UID) && !(own && wanted->st_uid == fs->uid);
    bool set_gid = (what & FUSE_SET_ATTR_GID) && !(own && wanted->st_gid == fs->gid);

    return sys(fchownat(call->at.fd, "", set_uid ? wanted->st_uid : (uid_t)-1,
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
    int fd = call->at.fd;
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
    Handle *handle = info && resize ? handle_of(info) : NULL;
    struct stat shown;
    g_auto(Call) call = {0};

    /* A guard that finds a file unreadable looks at its mode, which must not change in between. */
    if (what & FUSE_SET_ATTR_MODE)
        call_begin_exclusive(&call, req, "setattr", id, NULL);
    else
        call_begin(&call, req, resize ? "truncate" : "setattr", id, NULL);
    int result =
        begin_change(&call, resize ? CHANGE_WRITE : CHANGE_ATTRIBUTES, handle, wanted->st_size);
    if (result == 0)
        result = gate_commit(&call, apply(&call, handle, wanted, what));
    if (result == 0) {
        cache_attributes(&call.at, call.at.node, &shown);
        if (what & FUSE_SET_ATTR_MODE)
            reconcile_permissions(call.fs, call.at.node, &call.at.st);
    }
    /* No lifetime: the kernel takes this answer even if an invalidation has overtaken it. */
    if (call_end(&call, result))
        fuse_reply_attr(req, &shown, 0);
}

/* Removes the attribute when `value` is NULL. */
static void change_xattr(fuse_req_t req, fuse_ino_t id, const char *name, const char *value,
                         size_t size, int flags)
{
    g_auto(Call) call = {0};

    call_begin(&call, req, value ? "setxattr" : "removexattr", id, NULL);
    int result = begin_change(&call, CHANGE_ATTRIBUTES, NULL, 0);
    if (result == 0) {
        FdPath path = fd_path(call.at.fd);

        result = sys(value ? setxattr(path.text, name, value, size, flags)
                           : removexattr(path.text, name));
        result = gate_commit(&call, result);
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
    int result = view_path_open_node(&call.at, false);
    if (result == 0) {
        FdPath path = fd_path(call.at.fd);

        call_did(&call, FS_EVENT_XATTR);
        if (call.at.fd < 0)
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
