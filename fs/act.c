#include "fs/act.h"

#include <fcntl.h>
#include <stdio.h>
#include <sys/uio.h>
#include <sys/xattr.h>

#include "fs/cache/cache.h"
#include "fs/cache/watcher.h"
#include "fs/carry.h"
#include "fs/core/replace.h"
#include "fs/record/report.h"
#include "fs/save.h"
#include "policy/base/file.h"
#include "policy/base/open.h"

/* The system calls. */

static int create(ViewPath *at, const Change *change)
{
    mode_t mode = change->mode & ALLPERMS;

    if (S_ISLNK(change->type))
        return sys(symlinkat(change->link_text, at->dir_fd, at->name));
    if (S_ISDIR(change->type))
        return sys(mkdirat(at->dir_fd, at->name, mode));
    if (!change->opens)
        return sys(mknodat(at->dir_fd, at->name, (change->type & S_IFMT) | mode, change->device));
    at->fd = open_beneath(at->dir_fd, at->name,
                          (change->flags & HOST_OPEN_FLAGS) | O_CREAT | O_EXCL, mode);
    return MIN(at->fd, 0);
}

static int write_content(int fd, const Change *change)
{
    const ChangeWrite *write = &change->write;
    off_t offset = change->offset, start = write->start;

    switch (write->kind) {
    case WRITE_TRUNCATE:
        /* By path, unless the descriptor is open for writing: the mode may have changed since. */
        return change->handle && handle_writes(change->handle)
                   ? sys(ftruncate(fd, offset))
                   : sys(truncate(fd_path(fd).text, offset));
    case WRITE_DATA:
        return write->whole ? file_write_at(fd, write->data, write->size, offset)
                            : sys(pwritev2(fd, &(struct iovec){(char *)write->data, write->size}, 1,
                                           MAX(offset, 0), offset < 0 ? RWF_APPEND : 0));
    case WRITE_COPY:
        return write->whole ? file_copy(write->fd, start, fd, offset, (off_t)write->size)
                            : sys(copy_file_range(write->fd, &start, fd, &offset, write->size, 0));
    case WRITE_ALLOCATE:
        return sys(fallocate(fd, change->flags, start, (off_t)write->size));
    }
    return -EINVAL;
}

static int set_attributes(const ViewPath *at, const Change *change)
{
    const ChangeAttributes *wanted = &change->attributes;
    g_autoptr(Draft) draft = wanted->times ? draft_of(at->fs, at->node) : NULL;
    FdPath path = fd_path(at->fd);

    if (wanted->xattr && wanted->value)
        return sys(setxattr(path.text, wanted->xattr, wanted->value, wanted->size, change->flags));
    if (wanted->xattr)
        return sys(removexattr(path.text, wanted->xattr));
    if (wanted->sets_owner)
        TRY(sys(fchownat(at->fd, "", wanted->uid, wanted->gid, AT_EMPTY_PATH)));
    if (wanted->sets_mode)
        TRY(sys(chmod(path.text, change->mode & ALLPERMS)));
    if (wanted->times)
        TRY(sys(utimensat(at->fd, "", wanted->times, AT_EMPTY_PATH)));
    return draft ? sys(futimens(draft->fd, wanted->times)) : 0;
}

static int call_system(Call *call)
{
    const Change *change = &call->change;
    ViewPath *at = &call->at, *source = &call->source;

    switch (change->kind) {
    case CHANGE_CREATE:
        return create(at, change);
    case CHANGE_LINK:
        return source->fd < 0 ? -EROFS
                              : sys(linkat(AT_FDCWD, fd_path(source->fd).text, at->dir_fd, at->name,
                                           AT_SYMLINK_FOLLOW));
    case CHANGE_REMOVE:
        return sys(unlinkat(at->dir_fd, at->name, S_ISDIR(change->type) ? AT_REMOVEDIR : 0));
    case CHANGE_RENAME:
        return sys(renameat2(source->dir_fd, source->name, at->dir_fd, at->name, change->flags));
    case CHANGE_OPEN:
        return view_path_open_file(at, change->flags, change->is_retry);
    case CHANGE_WRITE:
        return write_content(change->handle ? change->handle->fd : at->fd, change);
    case CHANGE_ATTRIBUTES:
        return set_attributes(at, change);
    case CHANGE_REPLACE:
        return replace_file(at->dir_fd, at->name, change);
    case CHANGE_DROP:
        return held_drop(call->fs->config.held, at->path);
    }
    return -EINVAL;
}

int act_write_draft(Draft *draft, const Change *change)
{
    const ChangeWrite *write = &change->write;
    off_t start = write->kind == WRITE_ALLOCATE ? write->start : change->offset;

    /* The kernel then copies by reading and writing. */
    if (write->kind == WRITE_COPY && !write->whole)
        return -EOPNOTSUPP;
    if ((size_t)(start < 0 ? lseek(draft->fd, 0, SEEK_END) : start) + write->size >
        POLICY_INDEX_LIMIT)
        return -EFBIG;

    int result = write_content(draft->fd, change);
    draft->changed = true;
    if (!(write->kind == WRITE_TRUNCATE && (change->flags & O_TRUNC)))
        draft->written = true;
    return result;
}

/* Around the system call. */

static bool is_in_place(const Change *change)
{
    return change->kind == CHANGE_WRITE || change->kind == CHANGE_ATTRIBUTES;
}

static int open_ends(Call *call)
{
    const Change *change = &call->change;

    if (change->handle || change->kind == CHANGE_OPEN || change->kind == CHANGE_DROP)
        return 0;
    if (is_in_place(change))
        return view_path_make_backing(&call->at);
    if (change->kind == CHANGE_RENAME)
        TRY(view_path_open_dir(&call->source));
    return view_path_make_dir(&call->at);
}

bool act_remake_object_dir(ViewPath *at)
{
    g_autofree char *dir = g_path_get_dirname(at->path);
    g_autofree char *objects = g_path_get_dirname(dir);
    const char *name = strrchr(dir, '/') + 1;
    const PolicyChange making = {POLICY_CREATE, S_IFDIR, .path = dir};
    struct stat st;

    if (at->backing != BACKING_HOST || !g_str_has_prefix(at->name, "tmp_obj_") ||
        strlen(name) != 2 || policy_decide(at->fs->config.policy, &making).error)
        return false;

    g_auto(Fd) above = held_reach(at->fs->root_fd, objects, &st);
    fd_clear(&at->dir_fd);
    /* The mode is that of `objects`, whatever the umask, as a shared repository needs it. */
    if (mkdirat(above, name, 0700) < 0)
        return errno == EEXIST;
    g_auto(Fd) made = open_beneath(above, name, O_PATH | O_DIRECTORY, 0);
    chmod(fd_path(made).text, st.st_mode & ALLPERMS);
    return true;
}

/* Keeps the watcher from taking a change of names for one of the host's. */
static void announce(const Call *call, Expectation expected[2])
{
    ChangeKind kind = call->change.kind;

    if (kind == CHANGE_CREATE || kind == CHANGE_LINK)
        expected[0] = watcher_expect(&call->at, IN_CREATE);
    if (kind == CHANGE_REMOVE)
        expected[0] = watcher_expect(&call->at, IN_DELETE);
    /* An exchange raises its events in pairs that do not say so; the watcher sorts them out. */
    if (kind == CHANGE_RENAME && !call->change.exchanges)
        expected[0] = watcher_expect(&call->source, IN_MOVED_FROM);
    if (kind == CHANGE_RENAME && expected[0].key)
        expected[1] = watcher_expect(&call->at, IN_MOVED_TO);
}

/* A new file is in `at.st` afterwards. */
static int change_name(Call *call)
{
    ChangeKind kind = call->change.kind;
    ViewPath *at = &call->at;
    Expectation expected[2] = {0};

    announce(call, expected);

    int result = call_system(call);
    watcher_settle(&expected[0], result);
    watcher_settle(&expected[1], result);
    if (result < 0)
        return result;
    if (kind == CHANGE_CREATE && at->fd >= 0)
        return sys(fstat(at->fd, &at->st));
    if (kind == CHANGE_CREATE || kind == CHANGE_LINK || kind == CHANGE_REPLACE)
        return sys(fstatat(at->dir_fd, at->name, &at->st, AT_SYMLINK_NOFOLLOW));
    return 0;
}

static int change_in_place(Call *call)
{
    ViewPath *at = &call->at;

    call->before = at->st;
    call->event.before = &call->before;
    cache_change_begin(call->fs, at->node);

    int result = call_system(call);
    int after = cache_change_end(call->fs, at->node, at->fd, &at->st);
    return result < 0 ? result : after;
}

static void conclude_rename(Call *call)
{
    ViewPath *from = &call->source, *to = &call->at;
    bool exchanges = call->change.exchanges;

    if (call->change.replaces && !exchanges)
        cache_remove(to);
    cache_move(from, to, exchanges);
    call->event.kind = exchanges ? FS_EVENT_EXCHANGE : FS_EVENT_RENAME;
    call->event.st = &from->st;
    call->event.before = call->change.replaces ? &to->st : NULL;
}

void act_conclude(Call *call)
{
    static const FsEventKind events[] = {
        [CHANGE_CREATE] = FS_EVENT_CREATE,
        [CHANGE_LINK] = FS_EVENT_CREATE,
        [CHANGE_REMOVE] = FS_EVENT_REMOVE,
        [CHANGE_WRITE] = FS_EVENT_WRITE,
        [CHANGE_ATTRIBUTES] = FS_EVENT_ATTRIBUTES,
        [CHANGE_REPLACE] = FS_EVENT_WRITE,
        [CHANGE_DROP] = FS_EVENT_OTHER,
    };
    const Change *change = &call->change;

    call->event.held = call->at.backing == BACKING_HELD;
    for (int backwards = 0; !call->event.held && backwards <= change->exchanges; backwards++) {
        PolicyChange made = call_describe(call, backwards);

        policy_commit(call->fs->config.policy, &made);
    }
    carry_note_change(&call->at, &call->source, change->type);
    if (change->kind == CHANGE_REMOVE)
        cache_remove(&call->at);
    if (change->kind == CHANGE_RENAME)
        conclude_rename(call);
    else
        call_did(call, events[change->kind]);
}

/* Only a check and the trace need the file's path. */
static int write_through_handle(Call *call, Handle *handle)
{
    Fs *fs = call->fs;
    struct stat st = {.st_mode = S_IFREG};

    cache_change_begin(fs, handle->node);

    int result = call_system(call);
    bool report = result >= 0 && report_is_full(fs);

    /* On NFS an fstat would first write the file out. */
    cache_change_end(fs, handle->node, call->remote && !report ? -1 : handle->fd, &st);
    save_commit(call, result, &st);
    if (handle->privileged)
        cache_expire_attributes(fs, node_id(fs, handle->node));
    if (report) {
        call_find_path(call);
        call->at.st = st;
        call->event.held = call->at.backing == BACKING_HELD;
        call_did(call, FS_EVENT_WRITE);
    }
    return result;
}

int act_make(Call *call)
{
    const Change *change = &call->change;

    if (change->kind == CHANGE_OPEN)
        return call_system(call);

    TRY(open_ends(call));
    TRY(save_begin(call));
    if (change->kind == CHANGE_WRITE && change->handle)
        return write_through_handle(call, change->handle);

    int result = is_in_place(change) ? change_in_place(call) : change_name(call);
    if (result >= 0)
        act_conclude(call);
    save_commit(call, result, &call->at.st);
    return result;
}

int act_make_part(Call *call, ViewPath *end, Change change)
{
    Call part = {.fs = call->fs,
                 .req = call->req,
                 .pid = call->pid,
                 .at = *end,
                 .source = VIEW_PATH_NONE,
                 .change = change,
                 .event.detail = call->event.detail};
    int result = open_ends(&part) ?: save_begin(&part);

    if (result >= 0) {
        result = change_name(&part);
        save_commit(&part, result, &part.at.st);
    }
    if (part.event.kind == FS_EVENT_UNSAVED)
        call->event = (FsEvent){FS_EVENT_UNSAVED, call->event.op, .detail = part.event.detail};
    *end = part.at;
    return result;
}

int act_make_on_host(Call *call, const ViewPath *end, Change part)
{
    g_auto(ViewPath) host = VIEW_PATH_NONE;
    bool removes = part.kind == CHANGE_REMOVE;

    view_path_on_host(&host, end);
    TRY(view_path_open_dir(&host));
    part.replaces = fstatat(host.dir_fd, host.name, &host.st, AT_SYMLINK_NOFOLLOW) == 0;
    TRY(act_make_part(call, &host, part));
    policy_commit(call->fs->config.policy,
                  &(PolicyChange){.op = removes ? POLICY_REMOVE : POLICY_CREATE,
                                  .type = part.type & S_IFMT,
                                  .path = host.path});
    call_report_also(call, (FsEvent){.kind = removes ? FS_EVENT_REMOVE : FS_EVENT_WRITE,
                                     .path = host.path,
                                     .st = &host.st,
                                     .sight = host.sight,
                                     .detail = call->event.detail});
    return 0;
}
