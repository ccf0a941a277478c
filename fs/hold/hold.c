#include "fs/hold/hold.h"

#include <fcntl.h>

#include "fs/core/pool.h"
#include "fs/hold/copy.h"
#include "fs/hold/tree.h"

bool hold_allows(const Fs *fs, const PolicyDecision *decision)
{
    return !decision->error || (decision->hold && fs->config.held);
}

static PolicyDecision ask(const ViewPath *at, PolicyOp op, mode_t type)
{
    return policy_decide(at->fs->config.policy,
                         &(PolicyChange){.op = op, .type = type & S_IFMT, .path = at->path});
}

bool hold_may_remove_on_host(const ViewPath *at, mode_t type)
{
    PolicyDecision decision = ask(at, POLICY_REMOVE, type);

    return !decision.error && !decision.spares;
}

bool hold_has_part_on_host(const ViewPath *at)
{
    return at->backing == BACKING_HELD && S_ISREG(held_type(at->fs->root_fd, at->path)) &&
           ask(at, POLICY_CREATE, S_IFREG).validated && hold_may_remove_on_host(at, S_IFREG);
}

/* Even a stale node: the kernel is about to treat it as the file that is removed or moved. */
static void mark_node(const ViewPath *at)
{
    HOLD(&at->fs->lock);
    Node *node = at->node ?: node_find(at->fs, at->dir, at->name);

    if (node)
        node->lives_on = true;
}

/*
 * Holds the path, and turns `at` to the store. A change of an open file is only made if that is the
 * file at the path, so that its descriptor too can be turned to the copy.
 */
static int redirect(Call *call, ViewPath *at, bool through_fd)
{
    const Held *held = call->fs->config.held;
    struct stat on_host = {0}, copied = {0}, used;

    if (through_fd) {
        TRY(sys(fstat(at->fd, &used)));
        if (used.st_nlink == 0 && at->backing == BACKING_HELD)
            return 0;
    }

    g_auto(Fd) original = held_reach(held->host, at->path, &on_host);
    TRY(hold_take(call, at->path));
    g_auto(Fd) copy = held_reach(held->files, at->path, &copied);
    /* Only a name that is to be made needs no file. */
    if (copy < 0 && (copy != -ENOENT || at->node))
        return copy;
    if (through_fd && !is_same_file(&used, &on_host) && !is_same_file(&used, &copied))
        return -ESTALE;
    mark_node(at);
    view_path_turn_to_store(at);
    if (copy < 0)
        return 0;
    at->st = copied;
    if (at->fd >= 0) {
        fd_clear(&at->fd);
        at->fd = g_steal_fd(&copy);
    }
    return 0;
}

bool hold_takes_source(const Call *call)
{
    const Change *change = &call->change;

    return call->source.backing == BACKING_HELD || S_ISDIR(change->type) || change->exchanges ||
           !hold_may_remove_on_host(&call->source, change->type);
}

static int redirect_source(Call *call)
{
    if (call->source.backing == BACKING_HOME)
        return -EXDEV;
    /* It stays held, although we may have just taken the same lock on the host. */
    if (call->source.backing == BACKING_HELD && event_is_lock_of(call->source.path, call->at.path))
        return 0;
    if (S_ISDIR(call->change.type))
        TRY(hold_tree_take(call));
    return redirect(call, &call->source, false);
}

/* Whether the change takes away a directory at the call's path. */
static bool ends_directory(const Change *change)
{
    return S_ISDIR(change->type) && !change->exchanges &&
           (change->kind == CHANGE_REMOVE || (change->kind == CHANGE_RENAME && change->replaces));
}

static int redirect_call(Call *call)
{
    const Held *held = call->fs->config.held;
    const Change *change = &call->change;
    ViewPath *at = &call->at;
    g_autofree char *dir = g_path_get_dirname(at->path);

    /* The private home needs no holding, and mv and the like then copy. */
    if (at->backing == BACKING_HOME)
        return -EXDEV;
    if (!at->node && !S_ISDIR(hold_view_type(held, dir)))
        return -ENOENT;
    if ((change->kind == CHANGE_CREATE || change->kind == CHANGE_LINK) &&
        hold_view_type(held, at->path))
        return -EEXIST;
    if (ends_directory(change))
        TRY(hold_tree_clear(held, at->path));
    TRY(redirect(call, at, at->node && at->fd >= 0));
    return call->source.path && hold_takes_source(call) ? redirect_source(call) : 0;
}

/* The held version counts here even if the host has overruled it. */
static int find_dropped(Call *call)
{
    const Held *held = call->fs->config.held;
    ViewPath *at = &call->at;
    g_autoptr(HeldEntry) entry = held_table_find(held->table, at->path);

    if (!entry)
        return -ENOENT;
    view_path_turn_to_store(at);
    at->st = (struct stat){0};
    if (view_path_open_dir(at) == 0)
        fstatat(at->dir_fd, at->name, &at->st, AT_SYMLINK_NOFOLLOW);
    call->change.type = at->st.st_mode & S_IFMT;
    return 0;
}

static bool has_entries(const Held *held, const ViewPath *at, bool is_dir)
{
    if (!at->path || at->backing == BACKING_HOME)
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

static bool concerns_store(const Call *call)
{
    const Held *held = call->fs->config.held;

    /* Another run may have held a key of the config a moment ago. */
    if (call->holds || call->decision.is_config || call->at.backing == BACKING_HELD ||
        call->source.backing == BACKING_HELD)
        return true;
    return held_table_size(held->table) > 0 &&
           (has_entries(held, &call->at, has_directory(call)) ||
            has_entries(held, &call->source, has_directory(call)));
}

int hold_begin(Call *call)
{
    const Held *held = call->fs->config.held;
    ViewPath *at = &call->at, *source = &call->source;

    if (!held)
        return call->holds ? -EROFS : 0;
    /* Whoever takes one of git's locks goes on to read what its last holder wrote. */
    if (call->change.kind == CHANGE_CREATE && g_str_has_suffix(at->name, ".lock"))
        held_table_catch_up(held->table);
    if (call->has_table || !concerns_store(call))
        return 0;

    TRY(held_table_lock(held->table));
    call->has_table = true;
    view_path_choose_backing(at);
    if (source->path)
        view_path_choose_backing(source);
    call->holds |= at->backing == BACKING_HELD || source->backing == BACKING_HELD;
    if (call->change.exchanges && has_directory(call))
        return hold_refuse(call, EXDEV, "an exchange of directories cannot be held");
    return ends_directory(&call->change) ? hold_tree_check_empty(held, at->path) : 0;
}

int hold_redirect(Call *call)
{
    const Held *held = call->fs->config.held;

    if (!call->has_table)
        return 0;
    if (call->change.kind == CHANGE_DROP)
        return find_dropped(call);
    if (ends_directory(&call->change))
        call->holds |= hold_tree_has_host_names(held, call->at.path);
    if (call->holds)
        return redirect_call(call);
    if (call->change.kind == CHANGE_RENAME && S_ISDIR(call->change.type))
        TRY(hold_tree_check_carry(call));
    TRY(overrule(held, &call->at));
    return overrule(held, &call->source);
}

void hold_await(Fs *fs)
{
    if (!fs->config.held)
        return;
    pool_share(fs->pool);
    if (held_table_lock(fs->config.held->table) == 0)
        held_table_unlock(fs->config.held->table);
}

/* Afterwards. */

static int finish(Call *call)
{
    const Held *held = call->fs->config.held;
    const Change *change = &call->change;
    ViewPath *at = &call->at;

    if (!call->holds && S_ISDIR(change->type) && change->kind == CHANGE_RENAME)
        return hold_tree_carry(held, call->source.path, at->path);
    if (!call->holds)
        return ends_directory(change) ? held_drop_below(held, at->path) : 0;
    if (change->kind != CHANGE_CREATE || !S_ISDIR(change->type) ||
        !S_ISDIR(held_type(held->host, at->path)))
        return 0;

    /* A directory that was removed and is made again is the host's own once more. */
    TRY(held_drop(held, at->path));
    view_path_choose_backing(at);
    return view_path_stat(at);
}

/* An entry is needless if neither the host nor the store has a file. Returns whether it stays. */
static bool prune(const Held *held, const HeldEntry *entry)
{
    if (*entry->base || held_type(held->files, entry->path) || errno != ENOENT)
        return true;
    held_table_remove(held->table, entry->path);
    return false;
}

static void tidy(const Call *call, const ViewPath *at)
{
    const Held *held = call->fs->config.held;

    if (at->backing != BACKING_HELD)
        return;

    g_autoptr(GPtrArray) below = call->source.path ? held_table_below(held->table, at->path) : NULL;
    g_autoptr(HeldEntry) entry = held_table_find(held->table, at->path);
    for (unsigned i = 0; below && i < below->len; i++)
        prune(held, below->pdata[i]);
    /* Other runs watch the table, and by the new record they learn of the change. */
    if (entry && prune(held, entry))
        held_table_put(held->table, entry);
}

int hold_end(Call *call, int result)
{
    if (!call->has_table)
        return result;

    int after = result < 0 ? 0 : finish(call);
    tidy(call, &call->at);
    tidy(call, &call->source);
    held_table_unlock(call->fs->config.held->table);
    call->has_table = false;
    return after < 0 ? after : result;
}
