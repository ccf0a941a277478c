#include "fs/direct.h"

#include <fcntl.h>
#include <stdio.h>

#include "fs/gate.h"
#include "fs/save.h"
#include "fs/state.h"
#include "policy/base/name.h"
#include "policy/base/open.h"

struct Direct {
    Fs *fs;
    bool holds;
    char *refusal; /* of the last change, or NULL */
};

/* A call, and references to the nodes that it is about. */
typedef struct {
    Direct *direct;
    Call call;
    GPtrArray *nodes;
} Task;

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

/* The directory that holds `path`. Its node has no device, so it stands for whatever is there. */
static Node *walk(Task *task, const char *path)
{
    Fs *fs = task->direct->fs;
    g_autofree char *dir = g_strndup(path, (size_t)(strrchr(path, '/') - path));
    Node *node = node_from_id(fs, FUSE_ROOT_ID);
    const char *rest = dir;
    Name name;

    HOLD(&fs->lock);
    while (name_next(&rest, &name)) {
        g_autofree char *text = g_strndup(name.text, name.length);
        Node *known = node_find(fs, node, text);

        node = known && known->dev == 0
                   ? known
                   : node_add(fs, node, text, &(struct stat){.st_mode = S_IFDIR}, false);
    }
    g_ptr_array_add(task->nodes, node_ref(node));
    return node;
}

static Call *begin(Task *task, Direct *direct, const char *op, const char *from, const char *path)
{
    *task = (Task){.direct = direct, .nodes = g_ptr_array_new()};
    call_begin_direct(&task->call, direct->fs, op, walk(task, path), strrchr(path, '/') + 1);
    if (from)
        view_path_of_name(&task->call.source, direct->fs, walk(task, from), strrchr(from, '/') + 1);
    return &task->call;
}

static int apply(Task *task, Change change)
{
    change.hold = task->direct->holds;
    return gate_apply(&task->call, change);
}

/* A node for the file that has been found at `at`. */
static Node *node_for(Task *task, const ViewPath *at)
{
    HOLD(&at->fs->lock);
    Node *node = node_find(at->fs, at->dir, at->name);

    if (!node || !node_is(node, &at->st))
        node = node_add(at->fs, at->dir, at->name, &at->st, false);
    g_ptr_array_add(task->nodes, node_ref(node));
    return node;
}

static int end(Task *task, int result)
{
    Call *call = &task->call;
    Direct *direct = task->direct;
    g_autoptr(GPtrArray) nodes = task->nodes;

    if (result < 0)
        g_clear_pointer(&direct->refusal, g_free);
    if (call->event.kind == FS_EVENT_REFUSED) {
        g_autofree char *rule = rule_text(call->event.sight.rule);

        direct->refusal = g_strconcat("refused by ", rule, call->event.detail ? ", " : NULL,
                                      call->event.detail, NULL);
    }
    call_report(call, result);
    call_clear(call);
    last_dir_drop();

    HOLD(&direct->fs->lock);
    for (unsigned i = 0; i < nodes->len; i++)
        node_unref(direct->fs, nodes->pdata[i]);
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
    Task task;
    ViewPath *at = &begin(&task, direct, "lookup", NULL, path)->at;
    int result = find(at);
    Fd fd = result ?: g_steal_fd(&at->fd);

    *st = at->st;
    end(&task, result);
    return fd;
}

int direct_stat(Direct *direct, const char *path, struct stat *st)
{
    g_auto(Fd) fd = direct_open(direct, path, st);

    return MIN(fd, 0);
}

static int write_file(Task *task, Handle *handle, const DirectFile *file, off_t offset)
{
    ChangeWrite write = {WRITE_COPY, file->size, true, .fd = file->fd, .start = file->offset};

    if (file->bytes) {
        write.kind = WRITE_DATA;
        write.data = g_bytes_get_data(file->bytes, &write.size);
    }
    return apply(task, (Change){.kind = CHANGE_WRITE,
                                .type = S_IFREG,
                                .handle = handle,
                                .offset = offset,
                                .write = write});
}

static Change attributes(mode_t type, mode_t mode, const struct timespec *times)
{
    return (Change){.kind = CHANGE_ATTRIBUTES,
                    .type = type,
                    .mode = mode,
                    .attributes = {.sets_mode = true, .times = times}};
}

static int set_mode_and_time(Task *task, Handle *handle, const DirectFile *file)
{
    ViewPath *at = &task->call.at;
    const struct timespec times[] = {{.tv_nsec = UTIME_OMIT},
                                     file->mtime ? *file->mtime : (struct timespec){0}};
    Change change = attributes(S_IFREG, file->mode, file->mtime ? times : NULL);

    if (!file->mtime && (file->mode & ALLPERMS) == (at->st.st_mode & ALLPERMS))
        return 0;
    change.handle = handle->draft ? NULL : handle;
    return find(at) ?: apply(task, change);
}

/* Writes to the file that the call has opened, from `kept` on, and closes it. */
static int fill(Task *task, const DirectFile *file, off_t kept, bool is_new)
{
    Call *call = &task->call;
    Handle *handle;
    int result = call_make_handle(call, call->at.node = node_for(task, &call->at), O_RDWR,
                                  &(bool){false}, &handle);

    if (result < 0)
        return result;
    handle->made = is_new;
    if (is_new)
        call_report_first(call);
    else
        result = apply(
            task,
            (Change){.kind = CHANGE_WRITE, .type = S_IFREG, .handle = handle, .offset = kept});
    if (result == 0 && file)
        result = write_file(task, handle, file, kept);
    if (result == 0 && is_new)
        result = set_mode_and_time(task, handle, file);
    if (!handle->draft)
        save_close(call->fs, handle);
    else if (result == 0)
        result = gate_close(call, handle, true);

    /* NFS tells of a full disk only now. */
    int closed = sys(close(g_steal_fd(&handle->fd)));
    handle_free(call->fs, handle);
    return result ?: closed;
}

int direct_create(Direct *direct, const char *path, const DirectFile *file)
{
    Task task;

    begin(&task, direct, "create", NULL, path);
    int result = apply(&task, (Change){.kind = CHANGE_CREATE,
                                       .type = S_IFREG,
                                       .mode = (file->mode & ACCESSPERMS) | S_IRUSR | S_IWUSR,
                                       .flags = O_RDWR,
                                       .opens = true});
    return end(&task, result ?: fill(&task, file, 0, true));
}

static int remove_name(Direct *direct, const char *path)
{
    Task task;
    ViewPath *at = &begin(&task, direct, "unlink", NULL, path)->at;
    int result = find(at);

    /* On NFS an open descriptor would keep the file under another name. */
    fd_clear(&at->fd);
    return end(&task,
               result ?: apply(&task, (Change){.kind = CHANGE_REMOVE, .type = at->st.st_mode}));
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

    /* The guards leave a fresh lock to its maker. The caller knows that a run has left this one. */
    if (g_str_has_suffix(path, ".lock"))
        policy_commit(direct->fs->config.policy,
                      &(PolicyChange){.op = POLICY_CREATE, .type = S_IFREG, .path = path});
    if (!lock || direct_stat(direct, path, &st) < 0 || !S_ISREG(st.st_mode))
        return remove_name(direct, path);

    int result = direct_create(direct, lock, &(DirectFile){.fd = -1, .mode = 0644});
    if (result == 0)
        result = remove_name(direct, path);
    return result < 0 ? fail_locked(direct, lock, result) : remove_name(direct, lock);
}

int direct_rewrite(Direct *direct, const char *path, off_t kept, const DirectFile *file)
{
    Task task;
    ViewPath *at = &begin(&task, direct, "write", NULL, path)->at;
    int result = find(at) ?: S_ISREG(at->st.st_mode) ? 0 : -EINVAL;

    /* The caller means what is stored. */
    g_clear_pointer(&at->shown, g_bytes_unref);
    if (result == 0)
        result = apply(&task, (Change){.kind = CHANGE_OPEN, .type = S_IFREG, .flags = O_RDWR});
    return end(&task, result ?: fill(&task, file, kept, false));
}

int direct_make(Direct *direct, const char *path, mode_t mode, const char *target)
{
    Task task;

    if (!S_ISDIR(mode) && !S_ISLNK(mode) && !S_ISFIFO(mode) && !S_ISSOCK(mode))
        return -EPERM;

    const ViewPath *at = &begin(&task, direct, S_ISDIR(mode) ? "mkdir" : "mknod", NULL, path)->at;
    int result = apply(
        &task, (Change){.kind = CHANGE_CREATE, .type = mode, .mode = mode, .link_text = target});

    /* By the umask, or since mkdir takes the set-gid bit from the parent alone. */
    bool differs = !S_ISLNK(mode) && at->st.st_mode != mode;
    return end(&task, result) ?: differs ? direct_chmod(direct, path, mode) : 0;
}

int direct_link(Direct *direct, const char *from, const char *to)
{
    Task task;
    ViewPath *source = &begin(&task, direct, "link", from, to)->source;

    return end(&task,
               find(source)
                   ?: apply(&task, (Change){.kind = CHANGE_LINK, .type = source->st.st_mode}));
}

int direct_rename(Direct *direct, const char *from, const char *to)
{
    Task task;
    Call *call = begin(&task, direct, "rename", from, to);
    int result = view_path_stat(&call->source);

    if (result < 0)
        return end(&task, result);
    node_for(&task, &call->source);
    return end(&task, apply(&task, (Change){.kind = CHANGE_RENAME,
                                            .type = call->source.st.st_mode,
                                            .replaces = view_path_stat(&call->at) == 0}));
}

int direct_chmod(Direct *direct, const char *path, mode_t mode)
{
    Task task;
    ViewPath *at = &begin(&task, direct, "setattr", NULL, path)->at;
    int result = find(at) ?: S_ISLNK(at->st.st_mode) ? -EOPNOTSUPP : 0;

    if (result < 0)
        return end(&task, result);
    at->node = node_for(&task, at);
    return end(&task, apply(&task, attributes(at->st.st_mode, mode, NULL)));
}

int direct_drop_held(Direct *direct, const char *path)
{
    Task task;

    begin(&task, direct, "discard", NULL, path);
    return end(&task, apply(&task, (Change){.kind = CHANGE_DROP}));
}
