#include "fs/direct.h"

#include <fcntl.h>
#include <stdio.h>

#include "fs/gate.h"
#include "fs/save.h"
#include "fs/state.h"
#include "fs/validated.h"
#include "policy/base/file.h"
#include "policy/base/name.h"
#include "policy/base/open.h"

struct Direct {
    Fs *fs;
    bool holds;
    char *refusal; /* of the last change, or NULL */
};

/* A call, and the nodes for the names that it is about. */
typedef struct {
    Direct *direct;
    Call call;
    Node *nodes[2];
} Act;

Direct *direct_new(const FsConfig *config)
{
    Direct *direct = g_new0(Direct, 1);

    direct->fs = state_new(config);
    return direct;
}

void direct_free(Direct *direct)
{
    fd_clear(&direct->fs->root_fd);
    g_free(direct->refusal);
    g_free(direct);
}

void direct_hold(Direct *direct, bool holds)
{
    direct->holds = holds;
}

char *direct_why(const Direct *direct, int result)
{
    return g_strdup(direct->refusal ? direct->refusal : g_strerror(-result));
}

/*
 * A reference to a new node for the last name. Those above it have no device, so each stands for
 * whatever directory has its path.
 */
static Node *walk(Fs *fs, const char *path)
{
    Node *node = node_from_id(fs, FUSE_ROOT_ID);
    Name name;

    HOLD(&fs->lock);
    while (name_next(&path, &name)) {
        g_autofree char *text = g_strndup(name.text, name.length);

        node = node_add_detached(fs, node, text, &(struct stat){.st_mode = S_IFDIR}, false);
    }
    return node_ref(node);
}

static void act_begin(Act *act, Direct *direct, const char *op, const char *from, const char *path)
{
    Node *node = act->nodes[0] = walk(direct->fs, path);

    act->direct = direct;
    call_begin_direct(&act->call, direct->fs, op, node->parent ? node->parent : node, node->name);
    if (from) {
        node = act->nodes[1] = walk(direct->fs, from);
        view_path_of_name(&act->call.source, direct->fs, node->parent ? node->parent : node,
                          node->name);
    }
}

static int begin(Act *act, Change change)
{
    change.hold = act->direct->holds;
    return gate_begin(&act->call, change);
}

/* Makes the node stand for the file that has been found at `at`. */
static Node *adopt(ViewPath *at, Node **node)
{
    Fs *fs = at->fs;

    HOLD(&fs->lock);
    Node *found = node_add(fs, at->dir, at->name, &at->st, false);
    node_unref(fs, *node);
    return *node = node_ref(found);
}

static int act_end(Act *act, int result)
{
    Call *call = &act->call;
    Direct *direct = act->direct;

    if (result < 0)
        g_clear_pointer(&direct->refusal, g_free);
    if (call->event.kind == FS_EVENT_REFUSED) {
        g_autofree char *rule = rule_text(call->decision.rule);

        direct->refusal = g_strconcat("refused by ", rule, call->event.detail ? ", " : NULL,
                                      call->event.detail, NULL);
    }
    call_end(call, result);
    call_clear(call);
    last_dir_drop();

    HOLD(&direct->fs->lock);
    for (size_t i = 0; i < G_N_ELEMENTS(act->nodes) && act->nodes[i]; i++)
        node_unref(direct->fs, act->nodes[i]);
    return MIN(result, 0);
}

/* Sets `fd` and `st` to what is stored. */
static int find(ViewPath *at)
{
    int result = view_path_open_name(at);

    if (result == 0 && at->fd < 0)
        return -ENOENT;
    if (result == 0 && at->shown)
        result = sys(fstat(at->fd, &at->st));
    /* A file or a symlink is in the place of a directory above. */
    return result == -ESTALE ? -ENOENT : result;
}

Fd direct_open(Direct *direct, const char *path, struct stat *st)
{
    Act act = {0};

    act_begin(&act, direct, "lookup", NULL, path);
    int result = find(&act.call.at);
    Fd fd = result < 0 ? result : g_steal_fd(&act.call.at.fd);
    *st = act.call.at.st;
    act_end(&act, result);
    return fd;
}

int direct_stat(Direct *direct, const char *path, struct stat *st)
{
    g_auto(Fd) fd = direct_open(direct, path, st);

    return MIN(fd, 0);
}

static int write_validated(Call *call, Handle *handle, const DirectFile *file, off_t offset)
{
    g_autofree char *copy = NULL;
    size_t size = (size_t)file->size;
    const char *data = file->bytes ? g_bytes_get_data(file->bytes, &size) : NULL;

    if (size > POLICY_INDEX_LIMIT)
        return -EFBIG;
    if (!file->bytes) {
        data = copy = g_malloc(size + 1);
        if (file_read_at(file->fd, copy, size, file->offset) != (int)size)
            return -EIO;
    }

    int written = size > 0 ? validated_write(call, handle, data, size, offset) : 0;
    return written >= 0 && (size_t)written < size ? -ENOSPC : written;
}

static int write_plain(Call *call, Handle *handle, const DirectFile *file, off_t offset)
{
    size_t size = 0;
    const char *data = file->bytes ? g_bytes_get_data(file->bytes, &size) : NULL;
    int result = gate_begin(
        call, (Change){.kind = CHANGE_WRITE, .type = S_IFREG, .handle = handle, .offset = offset});

    if (result < 0)
        return result;
    return gate_commit(
        call, file->bytes ? file_write_at(handle->fd, data, size, offset)
                          : file_copy(file->fd, file->offset, handle->fd, offset, file->size));
}

static int set_attributes(Call *call, mode_t mode, const struct timespec *mtime)
{
    int result = gate_begin(call, (Change){.kind = CHANGE_ATTRIBUTES,
                                           .type = call->at.st.st_mode,
                                           .handle = call->change.handle});

    if (result < 0)
        return result;

    /* Only now: the gate may have turned it to a held copy. */
    int fd = call->at.fd;
    if (mode != (call->at.st.st_mode & ALLPERMS))
        result = sys(chmod(fd_path(fd).text, mode));
    if (result == 0 && mtime)
        result = sys(
            utimensat(fd, "", (struct timespec[]){{.tv_nsec = UTIME_OMIT}, *mtime}, AT_EMPTY_PATH));
    return gate_commit(call, result);
}

/* The call's file is open for writing. One that is `new` also gets the mode and time. */
static int fill(Act *act, const DirectFile *file, off_t offset, bool new)
{
    Call *call = &act->call;
    ViewPath *at = &call->at;
    Handle *handle = handle_new(call->fs, at->node = adopt(at, &act->nodes[0]), &at->fd, &at->st,
                                false, O_RDWR, &(bool){false});

    handle->validation = call->decision.validation;
    handle->content = new ? CONTENT_OWN : CONTENT_FOUND;
    if (new)
        call_report_first(call);

    int result = (handle->validation ? write_validated : write_plain)(call, handle, file, offset);
    if (result >= 0 && new &&
        (file->mtime || (file->mode & ALLPERMS) != (at->st.st_mode & ALLPERMS))) {
        call->change.handle = handle;
        at->fd = handle->fd;
        result = set_attributes(call, file->mode & ALLPERMS, file->mtime);
        at->fd = -1;
    }
    save_close(call->fs, handle);
    /* NFS tells of a full disk only now. */
    int closed = sys(close(g_steal_fd(&handle->fd)));
    handle_free(call->fs, handle);
    return result < 0 ? result : closed;
}

int direct_create(Direct *direct, const char *path, const DirectFile *file)
{
    Act act = {0};
    ViewPath *at = &act.call.at;

    act_begin(&act, direct, "create", NULL, path);
    int result = begin(&act, (Change){.kind = CHANGE_CREATE, .type = S_IFREG});
    if (result == 0) {
        at->fd = open_beneath(at->dir_fd, at->name, O_RDWR | O_CREAT | O_EXCL,
                              (file->mode & ACCESSPERMS) | S_IRUSR | S_IWUSR);
        result = gate_commit(&act.call, MIN(at->fd, 0));
    }
    return act_end(&act, result < 0 ? result : fill(&act, file, 0, true));
}

static int remove_name(Direct *direct, const char *path)
{
    Act act = {0};
    ViewPath *at = &act.call.at;

    act_begin(&act, direct, "unlink", NULL, path);
    int result = find(at);
    /* On NFS an open descriptor would keep the file under another name. */
    fd_clear(&at->fd);
    if (result == 0)
        result = begin(&act, (Change){.kind = CHANGE_REMOVE, .type = at->st.st_mode});
    /* The policy spares it. */
    if (result == -EALREADY)
        return act_end(&act, 0);
    if (result == 0)
        result = gate_commit(&act.call, sys(unlinkat(at->dir_fd, at->name,
                                                     S_ISDIR(at->st.st_mode) ? AT_REMOVEDIR : 0)));
    return act_end(&act, result);
}

static bool needs_lock(const Policy *policy, const char *path)
{
    PolicySight sight = policy_see(policy, path, false);

    if (g_str_has_suffix(path, ".lock"))
        return false;
    if (sight.in_git_dir)
        return sight.cache == POLICY_CACHE_NEVER || sight.cache == POLICY_CACHE_AT_REST;

    /* Only its guard knows a ref of a bare repository. */
    PolicyDecision unlocked =
        policy_decide(policy, &(PolicyChange){.op = POLICY_REMOVE, .type = S_IFREG, .path = path});
    return unlocked.error && unlocked.rule == &GUARDS[GUARD_GIT_REFS];
}

/* The name of git's lock for the file, or NULL if git would take none. */
static char *lock_of(const Direct *direct, const char *path)
{
    const Policy *policy = direct->fs->config.policy;

    if (!needs_lock(policy, path))
        return NULL;

    g_autofree char *lock = g_strconcat(path, ".lock", NULL);
    PolicyDecision decision =
        policy_decide(policy, &(PolicyChange){.op = POLICY_CREATE, .type = S_IFREG, .path = lock});
    return !decision.error || decision.hold ? g_steal_pointer(&lock) : NULL;
}

static int fail_locked(Direct *direct, const char *lock, int result)
{
    if (result == -EEXIST)
        direct->refusal = g_strdup_printf("git is at work, or has left %s behind", lock);
    else
        remove_name(direct, lock);
    return result;
}

int direct_put(Direct *direct, const char *path, const DirectFile *file)
{
    g_autofree char *lock = lock_of(direct, path);
    int result = direct_create(direct, lock ? lock : path, file);

    if (!lock)
        return result == -EEXIST && (result = remove_name(direct, path)) == 0
                   ? direct_create(direct, path, file)
                   : result;
    if (result == 0)
        result = direct_rename(direct, lock, path);
    return result < 0 ? fail_locked(direct, lock, result) : 0;
}

int direct_remove(Direct *direct, const char *path)
{
    g_autofree char *lock = lock_of(direct, path);
    struct stat st;

    if (!lock || direct_stat(direct, path, &st) < 0 || !S_ISREG(st.st_mode))
        return remove_name(direct, path);

    int result = direct_create(direct, lock, &(DirectFile){.fd = -1, .mode = 0644});
    if (result == 0)
        result = remove_name(direct, path);
    return result < 0 ? fail_locked(direct, lock, result) : remove_name(direct, lock);
}

static int truncate_to(Direct *direct, const char *path, off_t size)
{
    Act act = {0};
    Call *call = &act.call;

    act_begin(&act, direct, "truncate", NULL, path);
    int result = find(&call->at);
    if (result < 0 || !S_ISREG(call->at.st.st_mode))
        return act_end(&act, result < 0 ? result : -EINVAL);
    call->at.node = adopt(&call->at, &act.nodes[0]);
    result = begin(&act, (Change){.kind = CHANGE_WRITE, .type = S_IFREG, .offset = size});
    if (result == 0)
        result = gate_commit(call, call->decision.validation
                                       ? validated_truncate(call, size)
                                       : sys(truncate(fd_path(call->at.fd).text, size)));
    return act_end(&act, result);
}

int direct_rewrite(Direct *direct, const char *path, off_t kept, const DirectFile *file)
{
    Act act = {0};
    ViewPath *at = &act.call.at;
    int result = truncate_to(direct, path, kept);

    if (result < 0 || !file)
        return result;
    act_begin(&act, direct, "write", NULL, path);
    result = find(at);
    if (result == 0)
        result = S_ISREG(at->st.st_mode)
                     ? begin(&act, (Change){.kind = CHANGE_OPEN, .type = S_IFREG})
                     : -EINVAL;
    if (result == 0) {
        g_auto(Fd) found = at->fd;

        at->fd = fd_reopen(found, O_RDWR);
        result = gate_commit(&act.call, MIN(at->fd, 0));
    }
    return act_end(&act, result < 0 ? result : fill(&act, file, kept, false));
}

static int make_backing(const ViewPath *at, mode_t mode, const char *target)
{
    if (S_ISLNK(mode))
        return sys(symlinkat(target, at->dir_fd, at->name));
    if (S_ISDIR(mode))
        return sys(mkdirat(at->dir_fd, at->name, mode & ALLPERMS));
    return S_ISFIFO(mode) || S_ISSOCK(mode) ? sys(mknodat(at->dir_fd, at->name, mode, 0)) : -EPERM;
}

int direct_make(Direct *direct, const char *path, mode_t mode, const char *target)
{
    Act act = {0};

    act_begin(&act, direct, S_ISDIR(mode) ? "mkdir" : "mknod", NULL, path);
    int result = begin(&act, (Change){.kind = CHANGE_CREATE, .type = mode, .link_text = target});
    if (result == 0) {
        mode_t mask = umask(0);

        result = gate_commit(&act.call, make_backing(&act.call.at, mode, target));
        umask(mask);
    }

    /* Mkdir takes the set-gid bit from the parent alone. */
    bool differs = !S_ISLNK(mode) && act.call.at.st.st_mode != mode;
    result = act_end(&act, result);
    return result == 0 && differs ? direct_chmod(direct, path, mode) : result;
}

int direct_link(Direct *direct, const char *from, const char *to)
{
    Act act = {0};
    ViewPath *at = &act.call.at, *source = &act.call.source;

    act_begin(&act, direct, "link", from, to);
    int result = find(source);
    if (result == 0)
        result = begin(&act, (Change){.kind = CHANGE_LINK, .type = source->st.st_mode});
    if (result == 0)
        result = gate_commit(&act.call, sys(linkat(AT_FDCWD, fd_path(source->fd).text, at->dir_fd,
                                                   at->name, AT_SYMLINK_FOLLOW)));
    return act_end(&act, result);
}

int direct_rename(Direct *direct, const char *from, const char *to)
{
    Act act = {0};
    Call *call = &act.call;
    ViewPath *at = &call->at, *source = &call->source;

    act_begin(&act, direct, "rename", from, to);
    int result = view_path_stat(source);
    if (result < 0)
        return act_end(&act, result);
    adopt(source, &act.nodes[1]);
    result = begin(&act, (Change){.kind = CHANGE_RENAME,
                                  .type = source->st.st_mode,
                                  .replaces = view_path_stat(at) == 0});
    if (result == 0)
        result = gate_commit(
            call, call->decision.validation
                      ? validated_rename(call, 0)
                      : sys(renameat(source->dir_fd, source->name, at->dir_fd, at->name)));
    return act_end(&act, result);
}

int direct_chmod(Direct *direct, const char *path, mode_t mode)
{
    Act act = {0};
    ViewPath *at = &act.call.at;

    act_begin(&act, direct, "setattr", NULL, path);
    int result = find(at);
    if (result < 0 || S_ISLNK(at->st.st_mode))
        return act_end(&act, result < 0 ? result : -EOPNOTSUPP);
    at->node = adopt(at, &act.nodes[0]);
    return act_end(&act, set_attributes(&act.call, mode & ALLPERMS, NULL));
}
