/* Requests that set attributes, and those for extended attributes. */
#include <fcntl.h>
#include <linux/limits.h>
#include <sys/xattr.h>

#include "fs/cache/cache.h"
#include "fs/cache/reconcile.h"
#include "fs/core/handle.h"
#include "fs/gate.h"
#include "fs/ops/ops.h"
#include "fs/record/report.h"
#include "policy/base/file.h"
#include "policy/base/open.h"

#define SET_OWNER (FUSE_SET_ATTR_UID | FUSE_SET_ATTR_GID)
#define SET_TIMES (FUSE_SET_ATTR_ATIME | FUSE_SET_ATTR_MTIME)

static int change_node(Call *call, Change change)
{
    int result = view_path_open_node(&call->at, true);

    change.type = call->at.st.st_mode;
    return result ?: gate_apply(call, change);
}

/* Like a write, ftruncate was allowed by the open; the file's last path may be long gone. */
static int set_size(Call *call, Handle *handle, off_t size)
{
    Change change = {.kind = CHANGE_WRITE, .type = S_IFREG, .offset = size};

    if (!handle || !handle_writes(handle))
        return change_node(call, change);
    change.handle = handle;

    int result = gate_apply(call, change);
    if (result < 0)
        return result;
    return handle->draft ? view_path_open_node(&call->at, false)
                         : sys(fstat(handle->fd, &call->at.st));
}

static struct timespec time_to_set(struct timespec wanted, bool set, bool now)
{
    return set && !now ? wanted : (struct timespec){.tv_nsec = now ? UTIME_NOW : UTIME_OMIT};
}

static int set_attributes(Call *call, const struct stat *wanted, int what)
{
    const Fs *fs = call->fs;
    const struct timespec times[] = {
        time_to_set(wanted->st_atim, what & FUSE_SET_ATTR_ATIME, what & FUSE_SET_ATTR_ATIME_NOW),
        time_to_set(wanted->st_mtim, what & FUSE_SET_ATTR_MTIME, what & FUSE_SET_ATTR_MTIME_NOW),
    };
    /* Where every file shows the caller's ids, asking for those asks for no change. */
    bool own = fs->config.own_ids;
    bool sets_uid = (what & FUSE_SET_ATTR_UID) && !(own && wanted->st_uid == fs->uid);
    bool sets_gid = (what & FUSE_SET_ATTR_GID) && !(own && wanted->st_gid == fs->gid);
    ChangeAttributes attributes = {
        /* chown(-1, -1) arrives with nothing to set. */
        .sets_owner = (what & SET_OWNER) || !(what & (FUSE_SET_ATTR_MODE | SET_TIMES)),
        .uid = sets_uid ? wanted->st_uid : (uid_t)-1,
        .gid = sets_gid ? wanted->st_gid : (gid_t)-1,
        .sets_mode = what & FUSE_SET_ATTR_MODE,
        .times = what & SET_TIMES ? times : NULL,
    };

    return change_node(
        call,
        (Change){.kind = CHANGE_ATTRIBUTES, .mode = wanted->st_mode, .attributes = attributes});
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
        resize ? set_size(&call, handle, wanted->st_size) : set_attributes(&call, wanted, what);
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
    int result =
        change_node(&call, (Change){.kind = CHANGE_ATTRIBUTES,
                                    .flags = flags,
                                    .attributes = {.xattr = name, .value = value, .size = size}});
    /* An access ACL is also the mode. */
    if (result == 0)
        cache_expire_attributes(call.fs, id);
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

/*
 * The kernel asks for this one before many a write, to remove it. A file that the view has made or
 * changed has none.
 */
static void op_getxattr(fuse_req_t req, fuse_ino_t id, const char *name, size_t size)
{
    Fs *fs = fuse_req_userdata(req);

    if (g_str_equal(name, "security.capability") && !report_is_full(fs) &&
        cache_is_own(fs, node_from_id(fs, id)))
        fuse_reply_err(req, ENODATA);
    else
        read_xattr(req, id, name, size);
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
    ops->getxattr = op_getxattr;
    ops->listxattr = op_listxattr;
}
