/* Renames. One holds Fs.names exclusively, so nothing in the view changes while it is judged. */
#include <dirent.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>

#include "fs/cache/cache.h"
#include "fs/cache/negative.h"
#include "fs/cache/replay.h"
#include "fs/cache/watch.h"
#include "fs/call.h"
#include "fs/core/handle.h"
#include "fs/core/notifier.h"
#include "fs/ops/ops.h"
#include "fs/validated.h"
#include "policy/base/file.h"
#include "policy/base/open.h"

G_DEFINE_AUTOPTR_CLEANUP_FUNC(DIR, closedir)

/* A directory that moves, and the paths within it that are still to be looked at. */
typedef struct {
    Call *call;
    const Place *from, *to;
    GPtrArray *pending;
} Walk;

static int allow_carried(Walk *walk, DIR *dir, const char *below, const struct dirent *entry)
{
    mode_t type = file_entry_type(dirfd(dir), entry->d_name, entry->d_type);

    if (!type)
        return -errno;

    g_autofree char *inner = g_strconcat(below, "/", entry->d_name, NULL);
    g_autofree char *from = g_strconcat(walk->from->path, inner, NULL);
    g_autofree char *to = g_strconcat(walk->to->path, inner, NULL);
    PolicyChange change = {.op = POLICY_CARRY, .type = type, .path = from, .to = to};
    if (S_ISDIR(type))
        g_ptr_array_add(walk->pending, g_steal_pointer(&inner));
    return call_allow(walk->call, &change, false);
}

static int allow_directory(Walk *walk, const char *below)
{
    g_autofree char *path = g_strconcat(walk->from->name, below, NULL);
    g_auto(Fd) fd = open_beneath(walk->from->dir_fd, path, O_RDONLY | O_DIRECTORY, 0);

    if (fd < 0)
        return fd;

    g_autoptr(DIR) dir = fdopendir(fd);
    if (!dir)
        return -errno;
    fd = -1;
    for (;;) {
        errno = 0;
        const struct dirent *entry = readdir(dir);
        if (!entry)
            return -errno;
        if (strcmp(entry->d_name, ".") == 0 || strcmp(entry->d_name, "..") == 0)
            continue;

        int result = allow_carried(walk, dir, below, entry);
        if (result < 0)
            return result;
    }
}

/* Asks about the move and, where the policy wants it, about everything that moves along. */
static int allow_move(Call *call, const Place *from, const Place *to, bool judged)
{
    PolicyChange change = {
        .op = POLICY_RENAME,
        .type = from->st.st_mode & S_IFMT,
        .path = from->path,
        .to = to->path,
    };
    int result = call_allow(call, &change, judged);

    if (result == 0 && place_trees_differ(from, to) &&
        (S_ISDIR(change.type) || from->st.st_nlink > 1))
        return -EXDEV;
    if (result < 0 || !S_ISDIR(change.type) ||
        !policy_must_walk(call->fs->config.policy, from->path, to->path))
        return result;
    if (from->dir_fd < 0)
        return -EROFS;

    g_autoptr(GPtrArray) pending = g_ptr_array_new_with_free_func(g_free);
    Walk walk = {.call = call, .from = from, .to = to, .pending = pending};
    g_ptr_array_add(pending, g_strdup(""));
    while (result == 0 && pending->len > 0) {
        g_autofree char *below = g_ptr_array_steal_index(pending, pending->len - 1);

        result = allow_directory(&walk, below);
    }
    return result;
}

static int rename_on_host(const Place *from, const Place *to, unsigned flags)
{
    /* An exchange raises its events in pairs that do not say so; the watcher sorts those out. */
    bool plain = !(flags & RENAME_EXCHANGE);
    Expectation left = plain ? watch_expect(from, IN_MOVED_FROM) : (Expectation){0};
    Expectation came = plain && left.key ? watch_expect(to, IN_MOVED_TO) : (Expectation){0};
    int result = sys(renameat2(from->dir_fd, from->name, to->dir_fd, to->name, flags));

    return watch_outcome(&came, watch_outcome(&left, result));
}

/* The kernel moves its entries as we do ours. One of them may be a stale one that we lack. */
static void move_nodes(const Place *from, const Place *to, bool exchange)
{
    Fs *fs = from->fs;

    HOLD(&fs->lock);
    Node *moved = node_find(fs, from->dir, from->name);
    Node *other = node_find(fs, to->dir, to->name);
    bool current = moved && node_is(moved, &from->st);

    absence_forget(fs, to->dir, to->name);
    if (exchange && moved && other)
        node_exchange(fs, moved, other);
    else if (moved)
        node_move(fs, moved, to->dir, to->name);
    else if (other)
        node_move(fs, other, from->dir, from->name);
    if (!current)
        courier_expire_name(fs, node_id(fs, to->dir), to->name);
}

static int move(Call *call, unsigned flags)
{
    Place *from = &call->source, *to = &call->place;
    bool exchange = flags & RENAME_EXCHANGE;
    int result = place_stat(from);

    if (result < 0)
        return result;

    int target = place_stat(to);
    if (target < 0 && (target != -ENOENT || exchange))
        return target;
    result = allow_move(call, from, to, !exchange);
    if (result == 0 && exchange)
        result = allow_move(call, to, from, false);
    if (result < 0 || (result = place_open_dir(from)) < 0 || (result = place_open_dir(to)) < 0)
        return result;
    if (target == 0 && (flags & RENAME_NOREPLACE))
        return -EEXIST;
    if (target == 0 && from->st.st_dev == to->st.st_dev && from->st.st_ino == to->st.st_ino) {
        /* Two links to one file both stay, though the kernel takes them for two files. */
        courier_expire_name(call->fs, node_id(call->fs, from->dir), from->name);
        courier_expire_name(call->fs, node_id(call->fs, to->dir), to->name);
        return 0;
    }

    result =
        call->decision.validation ? judged_publish(call, flags) : rename_on_host(from, to, flags);
    if (result < 0)
        return result;
    call_take_turn(call);
    if (target == 0 && !exchange)
        cache_remove(to);
    move_nodes(from, to, exchange);
    /* Its ctime has moved. */
    fstatat(to->dir_fd, to->name, &from->st, AT_SYMLINK_NOFOLLOW);
    if (from->st.st_nlink > 1 && !S_ISDIR(from->st.st_mode))
        cache_expire_aliases(call->fs, &from->st, NULL);
    call->event.kind = exchange ? FS_EVENT_EXCHANGE : FS_EVENT_RENAME;
    call->event.flags = (int)flags;
    call->event.st = &from->st;
    call->event.before = target == 0 ? &to->st : NULL;
    return 0;
}

static void op_rename(fuse_req_t req, fuse_ino_t from_dir, const char *from_name, fuse_ino_t dir,
                      const char *name, unsigned flags)
{
    Fs *fs = fuse_req_userdata(req);
    g_auto(Call) call = {0};

    if (replay_answer_removal(req, dir, name))
        return;
    handle_await_close(fs, node_from_id(fs, dir), name);
    call_begin_exclusive(&call, req, "rename", dir, name);
    place_of_name(&call.source, fs, node_from_id(fs, from_dir), from_name);
    call_reply(&call, flags & ~(RENAME_NOREPLACE | RENAME_EXCHANGE) ? -EINVAL : move(&call, flags));
}

void ops_add_rename(struct fuse_lowlevel_ops *ops)
{
    ops->rename = op_rename;
}
