/*
 * A flock is the handle's own. Each owner of POSIX locks gets a description of the file for itself,
 * and OFD locks on that.
 *
 * SQLite in WAL mode shares memory by mapping a file, and no mapping is coherent between the view
 * and the host. So such a database belongs to one side at a time: while anyone inside has a lock on
 * it, we hold the whole backing file, and the owners inside lock a stand-in among themselves.
 */
#include "fs/ops/locks.h"

#include <fcntl.h>
#include <string.h>
#include <sys/file.h>
#include <sys/mman.h>

#include "fs/cache/pages.h"
#include "fs/call.h"
#include "fs/core/pool.h"
#include "fs/ops/ops.h"
#include "fs/ops/waiter.h"
#include "fs/record/report.h"
#include "policy/base/file.h"
#include "policy/base/open.h"

typedef struct {
    uint64_t id;
    pid_t pid;
    Fd fd;
    const Handle *handle; /* the last that it locked through */
    unsigned requests;    /* under way */
} Owner;

typedef struct {
    GPtrArray *owners;
    Fd whole, stand_in; /* for a file that belongs to one side at a time */
    bool may_write;
} LockedFile;

struct Locks {
    pthread_mutex_t lock;
    GHashTable *files; /* Node to LockedFile; an owner's handle keeps the node alive */
    atomic_uint count; /* of those, so that a close without locks waits for nothing */
};

typedef struct {
    Handle *handle;
    Owner *owner; /* NULL for flock */
    struct flock range;
    int operation;
    bool refresh;
} LockRequest;

static void owner_free(void *data)
{
    Owner *owner = data;

    fd_clear(&owner->fd);
    g_free(owner);
}

static void file_free(LockedFile *file)
{
    g_ptr_array_unref(file->owners);
    fd_clear(&file->stand_in);
    fd_clear(&file->whole);
    g_free(file);
}
G_DEFINE_AUTOPTR_CLEANUP_FUNC(LockedFile, file_free)

Locks *locks_new(void)
{
    Locks *locks = g_new0(Locks, 1);

    pthread_mutex_init(&locks->lock, NULL);
    locks->files = g_hash_table_new_full(NULL, NULL, NULL, (GDestroyNotify)file_free);
    return locks;
}

static int set_whole(int fd, short type)
{
    return sys(fcntl(fd, F_OFD_SETLK, &(struct flock){.l_type = type}));
}

/* The database is what makes the other side say "locked" at once; its index is the backstop. */
static bool is_write_ahead(const char *name, int fd)
{
    static const char magic[] = "SQLite format 3";
    char header[20];

    return g_str_has_suffix(name, "-shm") ||
           (pread(fd, header, sizeof header, 0) == sizeof header &&
            memcmp(header, magic, sizeof magic) == 0 && header[18] == 2);
}

static int add_file(Fs *fs, const Handle *handle, LockedFile **added)
{
    g_autoptr(LockedFile) file = g_new(LockedFile, 1);
    g_auto(ViewPath) at = VIEW_PATH_NONE;

    *file = (LockedFile){g_ptr_array_new_with_free_func(owner_free), -1, -1, false};
    view_path_of_node(&at, fs, handle->node);
    file->may_write = at.sight.access == POLICY_RW;
    /* One who cannot write the database cannot damage it either. */
    if (file->may_write && is_write_ahead(at.name, handle->fd))
        file->whole = fd_reopen(handle->fd, O_RDWR);
    if (file->whole >= 0) {
        int result = set_whole(file->whole, F_WRLCK);

        if (result < 0 || (result = sys(memfd_create("locks", MFD_CLOEXEC))) < 0)
            return result;
        file->stand_in = result;
    }
    *added = g_steal_pointer(&file);
    g_hash_table_insert(fs->locks->files, handle->node, *added);
    fs->locks->count++;
    return 0;
}

static Owner *find_owner(const LockedFile *file, uint64_t id)
{
    for (guint i = 0; file && i < file->owners->len; i++) {
        Owner *owner = file->owners->pdata[i];

        if (owner->id == id)
            return owner;
    }
    return NULL;
}

/*
 * The owner may later want a write lock through another handle, so a reader's is writable too where
 * that is allowed and harmless: a program cannot be started while it is open for writing.
 */
static int open_for_owner(const LockedFile *file, const Handle *handle)
{
    struct stat st;

    if (file->stand_in >= 0)
        return fd_reopen(file->stand_in, O_RDWR);

    bool writable = handle_writes(handle) ||
                    (file->may_write && fstat(handle->fd, &st) == 0 && !(st.st_mode & S_IXUSR));
    int fd = writable ? fd_reopen(handle->fd, O_RDWR) : -1;
    if (fd < 0)
        fd = fd_reopen(handle->fd, handle->flags & O_ACCMODE);
    /* A file made without permissions can be open and yet not be opened again. */
    return fd == -EACCES ? sys(fcntl(handle->fd, F_DUPFD_CLOEXEC, 0)) : fd;
}

/* Ends the owner's locks, and forgets whatever is then unused. */
static void drop_owner(Fs *fs, const Node *node, LockedFile *file, Owner *owner)
{
    if (owner)
        set_whole(owner->fd, F_UNLCK);
    if (owner && owner->requests == 0)
        g_ptr_array_remove_fast(file->owners, owner);
    if (file->owners->len == 0) {
        g_hash_table_remove(fs->locks->files, node);
        fs->locks->count--;
    }
}

static int begin_request(Fs *fs, LockRequest *request, uint64_t id, pid_t pid)
{
    const Handle *handle = request->handle;

    HOLD(&fs->locks->lock);
    LockedFile *file = g_hash_table_lookup(fs->locks->files, handle->node);
    bool first = !file;
    int result = first ? add_file(fs, handle, &file) : 0;
    if (result < 0)
        return result;

    Owner *owner = find_owner(file, id);
    if (!owner) {
        if ((result = open_for_owner(file, handle)) < 0) {
            drop_owner(fs, handle->node, file, NULL);
            return result;
        }
        owner = g_new(Owner, 1);
        *owner = (Owner){.id = id, .pid = pid, .fd = result};
        g_ptr_array_add(file->owners, owner);
    }
    owner->handle = handle;
    owner->requests++;
    request->owner = owner;
    request->refresh = first || file->stand_in < 0;
    return 0;
}

static void finish_request(fuse_req_t req, void *data, int result)
{
    Fs *fs = fuse_req_userdata(req);
    g_autofree LockRequest *request = data;
    Node *node = request->handle->node;

    if (result == 0 && request->refresh)
        pages_check_at_lock(fs, request->handle);
    if (request->owner) {
        HOLD(&fs->locks->lock);
        request->owner->requests--;
        request->owner->handle = request->handle;
    }
    report_operation(fs, node, request->operation ? "flock" : "setlk", result);
    fuse_reply_err(req, -result);
}

static int block(int fd, void *data)
{
    LockRequest *request = data;

    return request->owner ? fcntl(fd, F_OFD_SETLKW, &request->range)
                          : flock(fd, request->operation);
}

static void try_or_wait(fuse_req_t req, LockRequest *request, bool wait)
{
    static const WaiterCalls calls = {.block = block, .finish = finish_request};
    int fd = request->owner ? request->owner->fd : request->handle->fd;
    int result = sys(request->owner ? fcntl(fd, F_OFD_SETLK, &request->range)
                                    : flock(fd, request->operation | LOCK_NB));

    if (wait && (result == -EAGAIN || result == -EACCES))
        waiter_start(req, fd, &calls, request);
    else
        finish_request(req, request, result);
}

static LockRequest *new_request(Fs *fs, const struct fuse_file_info *info)
{
    LockRequest *request = g_new0(LockRequest, 1);

    request->handle = handle_of(info);
    if (request->handle->node->remote)
        pool_share(fs->pool);
    pool_await_releases(fs->pool);
    return request;
}

static int unlock(Fs *fs, const Node *node, uint64_t id, struct flock *range)
{
    HOLD(&fs->locks->lock);
    LockedFile *file = g_hash_table_lookup(fs->locks->files, node);
    Owner *owner = find_owner(file, id);

    if (owner && (range->l_start != 0 || range->l_len != 0))
        return sys(fcntl(owner->fd, F_OFD_SETLK, range));
    if (owner)
        drop_owner(fs, node, file, owner);
    return 0;
}

static void op_setlk(fuse_req_t req, fuse_ino_t id G_GNUC_UNUSED, struct fuse_file_info *info,
                     struct flock *range, int wait)
{
    Fs *fs = fuse_req_userdata(req);
    LockRequest *request = new_request(fs, info);
    int result;

    request->range = *range;
    request->range.l_pid = 0;
    if (range->l_type == F_UNLCK)
        result = unlock(fs, request->handle->node, info->lock_owner, &request->range);
    else
        result = begin_request(fs, request, info->lock_owner, range->l_pid);
    if (request->owner)
        try_or_wait(req, request, wait);
    else
        finish_request(req, request, wait && result == -EAGAIN ? -EDEADLK : result);
}

static void op_flock(fuse_req_t req, fuse_ino_t id G_GNUC_UNUSED, struct fuse_file_info *info,
                     int operation)
{
    LockRequest *request = new_request(fuse_req_userdata(req), info);

    request->operation = operation & ~LOCK_NB;
    request->refresh = request->operation != LOCK_UN;
    try_or_wait(req, request, !(operation & LOCK_NB));
}

/* An OFD lock has no pid. Its holder, if inside, is the owner to whom it is no obstacle. */
static pid_t find_holder(const LockedFile *file, const struct flock *held)
{
    for (guint i = 0; file && i < file->owners->len; i++) {
        const Owner *owner = file->owners->pdata[i];
        struct flock probe = {.l_type = F_WRLCK, .l_start = held->l_start, .l_len = held->l_len};

        if (fcntl(owner->fd, F_OFD_GETLK, &probe) == 0 && probe.l_type == F_UNLCK)
            return owner->pid;
    }
    return 0;
}

static int test_lock(Fs *fs, const Handle *handle, uint64_t id, struct flock *range)
{
    HOLD(&fs->locks->lock);
    const LockedFile *file = g_hash_table_lookup(fs->locks->files, handle->node);
    const Owner *owner = find_owner(file, id);
    int fd = file && file->stand_in >= 0 ? file->stand_in : handle->fd;

    range->l_pid = 0;
    if (fcntl(owner ? owner->fd : fd, F_OFD_GETLK, range) < 0)
        return -errno;
    range->l_pid = range->l_type == F_UNLCK ? 0 : find_holder(file, range);
    return 0;
}

static void op_getlk(fuse_req_t req, fuse_ino_t id G_GNUC_UNUSED, struct fuse_file_info *info,
                     struct flock *range)
{
    Fs *fs = fuse_req_userdata(req);
    g_autofree LockRequest *request = new_request(fs, info);
    int result = test_lock(fs, request->handle, info->lock_owner, range);
    bool held_outside = result == 0 && range->l_type != F_UNLCK && range->l_pid == 0;

    report_operation(fs, request->handle->node, "getlk", held_outside ? -EAGAIN : result);
    if (result < 0)
        fuse_reply_err(req, -result);
    else
        fuse_reply_lock(req, range);
}

bool locks_exist(Fs *fs, const Node *node)
{
    if (fs->locks->count == 0)
        return false;

    HOLD(&fs->locks->lock);
    return g_hash_table_contains(fs->locks->files, node);
}

void locks_flush(Fs *fs, const Node *node, uint64_t owner)
{
    if (fs->locks->count > 0)
        unlock(fs, node, owner, &(struct flock){.l_type = F_UNLCK});
}

void locks_release(Fs *fs, const Handle *handle)
{
    if (fs->locks->count == 0)
        return;

    HOLD(&fs->locks->lock);
    LockedFile *file = g_hash_table_lookup(fs->locks->files, handle->node);
    /* From the end: dropping the last owner frees the file. */
    for (guint i = file ? file->owners->len : 0; i > 0; i--) {
        Owner *owner = file->owners->pdata[i - 1];

        if (owner->handle == handle)
            drop_owner(fs, handle->node, file, owner);
    }
}

void ops_add_locks(struct fuse_lowlevel_ops *ops)
{
    ops->getlk = op_getlk;
    ops->setlk = op_setlk;
    ops->flock = op_flock;
}
