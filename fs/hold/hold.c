#include "fs/hold/hold.h"

#include <fcntl.h>

#include "fs/cache/watcher.h"
#include "fs/hold/config.h"
#include "fs/hold/copy.h"
#include "fs/hold/tree.h"
#include "fs/record/report.h"
#include "policy/base/open.h"

/* In the store: where a file of the host's waits for the rename or link that makes it held. */
#define STAGE "stage"

bool hold_allows(const Fs *fs, const PolicyDecision *decision)
{
    return !decision->error || (decision->hold && fs->config.held);
}

static PolicyDecision ask(const ViewPath *at, PolicyOp op, mode_t type)
{
    return policy_decide(at->fs->config.policy,
                         &(PolicyChange){.op = op, .type = type & S_IFMT, .path = at->path});
}

static bool may_remove_on_host(const ViewPath *at, mode_t type)
{
    PolicyDecision decision = ask(at, POLICY_REMOVE, type);

    return !decision.error && !decision.spares;
}

static bool is_same_file(const struct stat *one, const struct stat *other)
{
    return one->st_dev == other->st_dev && one->st_ino == other->st_ino;
}

bool hold_needs_store(const ViewPath *at, int fd)
{
    const Held *held = at->fs->config.held;
    struct stat used, on_host;

    if (!held || at->sight.source == POLICY_FROM_HOME || fstat(fd, &used) < 0 || used.st_nlink == 0)
        return false;

    g_auto(Fd) original = held_reach(held->host, at->path, &on_host);
    return at->held || original < 0 || !is_same_file(&used, &on_host);
}

/* Even a stale node: the kernel is about to treat it as the file that is removed or moved. */
static void mark_node(const ViewPath *at)
{
    HOLD(&at->fs->lock);
    Node *node = at->node ?: node_find(at->fs, at->dir, at->name);

    if (node)
        node->held = true;
}

/*
 * Holds the path, and turns `at` to the store. A change that goes `through` a descriptor is only
 * made if that is on the file at the path, so that it too can be turned to the copy.
 */
static int redirect(Call *call, ViewPath *at, int through)
{
    const Held *held = call->fs->config.held;
    struct stat on_host = {0}, copied = {0}, used;

    if (through >= 0 && fstat(through, &used) < 0)
        return -errno;
    if (through >= 0 && used.st_nlink == 0 && at->held)
        return 0;

    g_auto(Fd) original = held_reach(held->host, at->path, &on_host);
    int result = hold_take(call, at->path);
    g_auto(Fd) copy = result ?: held_reach(held->files, at->path, &copied);
    if (result < 0 || (copy < 0 && (copy != -ENOENT || at->node)))
        return copy;
    if (through >= 0 && !is_same_file(&used, &on_host) && !is_same_file(&used, &copied))
        return -ESTALE;
    mark_node(at);
    view_path_turn_to_store(at);
    if (copy >= 0)
        at->st = copied;
    if (copy >= 0 && at->fd >= 0) {
        fd_clear(&at->fd);
        at->fd = g_steal_fd(&copy);
    }
    return 0;
}

/* A source that the run may remove is not held: the new name gets a copy, and the old one goes. */
static int stage(Call *call)
{
    ViewPath *source = &call->source;
    int result = view_path_open_dir(source);
    g_auto(Fd) original = result ?: view_path_reach(source);
    g_auto(Fd) dir =
        original < 0 ? original : open_made_dir(call->fs->config.held->dir, STAGE, 0700);

    if (dir < 0)
        return dir;
    unlinkat(dir, source->name, 0);
    if ((result = hold_copy(call, original, dir, source->name)) < 0)
        return result;
    call->holding.staged = true;
    call->holding.origin = source->dir_fd;
    source->dir_fd = g_steal_fd(&dir);
    source->replaced = true;
    if (source->fd >= 0) {
        fd_clear(&source->fd);
        source->fd = view_path_reach(source);
    }
    return 0;
}

static int redirect_source(Call *call)
{
    ViewPath *source = &call->source;
    bool is_dir = S_ISDIR(call->change.type);

    if (!source->held && !is_dir && !call->change.exchanges &&
        may_remove_on_host(source, call->change.type))
        return stage(call);
    if (source->sight.source == POLICY_FROM_HOME)
        return -EXDEV;
    call->holding.had_held_source = source->held;
    return (is_dir ? hold_tree_prepare(call, true) : 0) ?: redirect(call, source, -1);
}

/* Whether the change takes away a directory at the call's path. */
static bool ends_directory(const Change *change)
{
    return S_ISDIR(change->type) && !change->exchanges &&
           (change->kind == CHANGE_REMOVE || (change->kind == CHANGE_RENAME && change->replaces));
}

static int redirect_call(Call *call, int fd)
{
    const Held *held = call->fs->config.held;
    const Change *change = &call->change;
    ViewPath *at = &call->at;
    g_autofree char *dir = g_path_get_dirname(at->path);
    int result = 0;

    /* The private home needs no holding, and mv and the like then copy. */
    if (at->sight.source == POLICY_FROM_HOME)
        return -EXDEV;
    if (!at->node && !S_ISDIR(hold_view_type(held, dir)))
        return -ENOENT;
    if ((change->kind == CHANGE_CREATE || change->kind == CHANGE_LINK) &&
        hold_view_type(held, at->path))
        return -EEXIST;
    if (ends_directory(change))
        result = hold_tree_clear(held, at->path);
    if (result == 0)
        result = redirect(call, at, fd >= 0 ? fd : at->node ? at->fd : -1);
    return result ?: call->source.path ? redirect_source(call) : 0;
}

static bool has_entries(const Held *held, const ViewPath *at, bool is_dir)
{
    if (!at->path || at->sight.source == POLICY_FROM_HOME)
        return false;

    g_autoptr(HeldEntry) entry = held_table_find(held->table, at->path);
    g_autoptr(GPtrArray) below = is_dir ? held_table_below(held->table, at->path) : NULL;

    return below || (entry && entry->state == HELD_ACTIVE);
}

static bool has_directory(const Call *call)
{
    return S_ISDIR(call->change.type) || (call->change.exchanges && S_ISDIR(call->at.st.st_mode));
}

/* The host has changed the path. The held file must not return if it comes to be as it was. */
static int overrule(const Held *held, const ViewPath *at)
{
    g_autoptr(HeldEntry) entry = at->path ? held_table_find(held->table, at->path) : NULL;

    return entry && entry->state == HELD_ACTIVE ? held_set_state(held, entry, HELD_OVERRULED) : 0;
}

static int begin_locked(Call *call, int fd, bool wanted)
{
    const Held *held = call->fs->config.held;
    ViewPath *at = &call->at, *source = &call->source;
    int result = 0;

    view_path_resolve_held(at);
    if (source->path)
        view_path_resolve_held(source);
    wanted |= at->held || source->held;
    if (call->change.exchanges && has_directory(call))
        return hold_refuse(call, EXDEV, "an exchange of directories cannot be held");
    if (ends_directory(&call->change)) {
        result = hold_tree_check_empty(held, at->path);
        wanted |= hold_tree_has_host_names(held, at->path);
    }
    if (result < 0 || wanted)
        return result ?: redirect_call(call, fd);
    if (call->change.kind == CHANGE_RENAME && S_ISDIR(call->change.type))
        result = hold_tree_prepare(call, false);
    return result ?: overrule(held, at) ?: overrule(held, source);
}

int hold_lock(Call *call)
{
    const Held *held = call->fs->config.held;
    int result = !held || call->holding.locked ? 0 : held_table_lock(held->table);

    call->holding.locked = held && result == 0;
    return result;
}

int hold_redirect(Call *call, int fd)
{
    const Held *held = call->fs->config.held;
    PolicyDecision *decision = &call->decision;
    bool wanted = decision->hold || call->change.hold || call->at.held || call->source.held;

    if (!held)
        return wanted ? -EROFS : 0;
    if (!wanted && (held_table_size(held->table) == 0 ||
                    (!has_entries(held, &call->at, has_directory(call)) &&
                     !has_entries(held, &call->source, has_directory(call)))))
        return 0;

    int result = hold_lock(call) ?: begin_locked(call, fd, wanted);
    /* What is held needs no validation, but an index has yet to lose its mask. */
    if (call->at.held && decision->validation == VALIDATE_CONTENT)
        decision->validation = VALIDATE_NOTHING;
    return result;
}

/* Afterwards. */

/* Taken for the host's, the removal would be replayed on the next file of that name. */
static int remove_on_host(Call *call, const ViewPath *at, int dir)
{
    ViewPath on_host = *at;
    struct stat st;

    on_host.replaced = fstat(dir, &st) < 0 || !node_stands_for(at->fs, at->dir, &st);
    Expectation expected = watcher_expect(&on_host, IN_DELETE);
    int result = sys(unlinkat(dir, at->name, 0));

    watcher_settle(&expected, result);
    if (result < 0)
        return result;
    policy_commit(
        call->fs->config.policy,
        &(PolicyChange){.op = POLICY_REMOVE, .type = at->st.st_mode & S_IFMT, .path = at->path});
    report_event(call->fs, &(FsEvent){.kind = FS_EVENT_REMOVE,
                                      .op = call->event.op,
                                      .path = at->path,
                                      .st = &at->st,
                                      .sight = at->sight});
    return 0;
}

/*
 * Of a file that is validated, such as a config or its lock, the host has only the part that
 * passed. That goes when the held file does.
 */
static int remove_validated(Call *call, const ViewPath *at)
{
    const Held *held = call->fs->config.held;
    g_autofree char *above = g_path_get_dirname(at->path);

    if (!S_ISREG(held_type(held->host, at->path)) || !ask(at, POLICY_CREATE, S_IFREG).validation ||
        !may_remove_on_host(at, S_IFREG))
        return 0;

    g_auto(Fd) dir = held_reach(held->host, above, NULL);
    return (dir < 0 ? dir : remove_on_host(call, at, dir)) ?: held_drop(held, at->path);
}

static int finish_rename(Call *call)
{
    ViewPath *source = &call->source;
    int result = 0;

    /* Whoever has the source open goes on with the held file, if its mode allows that. */
    if (call->holding.staged) {
        g_auto(Fd) copy = view_path_reach(&call->at);

        hold_follow(call->fs, source->path, &source->st, copy);
    }
    /* The source may be the config's lock, which keeps the host's git out meanwhile. */
    if ((result = hold_config_publish(call, true)) < 0 || call->change.exchanges)
        return result;
    return call->holding.staged ? remove_on_host(call, source, call->holding.origin)
                                : remove_validated(call, source);
}

static int finish(Call *call)
{
    const Held *held = call->fs->config.held;
    ChangeKind kind = call->change.kind;
    ViewPath *at = &call->at;

    if (!at->held && S_ISDIR(call->change.type) && kind == CHANGE_RENAME)
        return hold_tree_carry(held, call->source.path, at->path);
    if (!at->held)
        return ends_directory(&call->change) ? held_drop_below(held, at->path) : 0;
    if (kind == CHANGE_RENAME)
        return finish_rename(call);
    if (kind == CHANGE_REMOVE)
        return remove_validated(call, at);
    /* A directory that was removed and is made again is the host's own once more. */
    if (kind == CHANGE_CREATE && S_ISDIR(call->change.type) &&
        S_ISDIR(held_type(held->host, at->path)))
        return held_drop(held, at->path);
    return 0;
}

/* Where neither side has a file, nothing is held. Any other new record tells the other runs. */
static void settle(const Held *held, const char *path, bool announce)
{
    g_autoptr(HeldEntry) entry = held_table_find(held->table, path);

    if (entry && !*entry->base && !held_type(held->files, path) && errno == ENOENT)
        held_table_remove(held->table, path);
    else if (entry && announce)
        held_table_put(held->table, entry);
}

static void settle_all(const Call *call, const ViewPath *at)
{
    const Held *held = call->fs->config.held;
    g_autoptr(GPtrArray) below =
        at->held && call->source.path ? held_table_below(held->table, at->path) : NULL;

    for (unsigned i = 0; below && i < below->len; i++)
        settle(held, ((const HeldEntry *)below->pdata[i])->path, false);
    if (at->held)
        settle(held, at->path, true);
}

int hold_commit(Call *call, int result)
{
    Holding *holding = &call->holding;

    if (!holding->locked)
        return result;

    int after = result < 0 ? 0 : finish(call);
    settle_all(call, &call->at);
    settle_all(call, &call->source);
    if (holding->staged) {
        unlinkat(call->source.dir_fd, call->source.name, 0);
        fd_clear(&holding->origin);
    }
    call->event.held = call->at.held;
    if (call->change.kind == CHANGE_CREATE && S_ISDIR(call->change.type))
        view_path_resolve_held(&call->at);
    held_table_unlock(call->fs->config.held->table);
    *holding = (Holding){0};
    return after < 0 ? after : result;
}

static bool is_held_writer(Fs *fs, const Handle *handle, bool *alone)
{
    HOLD(&fs->lock);
    for (const Handle *other = handle->node->handles; other; other = other->next)
        *alone &= other == handle || other->closing || !handle_writes(other);
    return handle->node->held && !handle->node->removed;
}

void hold_close(fuse_req_t req, const Handle *handle, bool released)
{
    Fs *fs = fuse_req_userdata(req);
    g_auto(Call) call = {0};

    if (!handle_writes(handle) || !handle->node->held)
        return;
    /* Exclusive: an open that is under way has no handle yet, and would lose its file. */
    call_begin_exclusive(&call, req, "close", node_id(fs, handle->node), NULL);
    if (call.at.held && is_held_writer(fs, handle, &released) &&
        held_table_lock(fs->config.held->table) == 0) {
        hold_config_publish(&call, released);
        held_table_unlock(fs->config.held->table);
    }
}
