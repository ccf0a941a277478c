#include "fs/core/view_path.h"

#include <fcntl.h>
#include <string.h>
#include <sys/syscall.h>

#include "fs/core/handle.h"
#include "policy/base/file.h"
#include "policy/base/open.h"
#include "policy/base/text.h"

static void set_place(ViewPath *at, HeldPlace place)
{
    Backing backing = place >= HELD_HERE ? BACKING_HELD : BACKING_HOST;

    if (at->backing != backing)
        fd_clear(&at->dir_fd);
    at->backing = backing;
    at->merged = place == HELD_MERGED;
    /* Either side may change next, and no one watch sees both. */
    if (place != HELD_NOT) {
        at->sight.cache = POLICY_CACHE_NEVER;
        at->dir_key.watch = 0;
    }
}

void view_path_choose_backing(ViewPath *at)
{
    const Held *held = at->fs->config.held;

    if (at->sight.source == POLICY_FROM_HOME)
        at->backing = BACKING_HOME;
    if (at->backing == BACKING_HOME || at->sight.access == POLICY_ANCESTOR)
        return;

    HeldPlace place = held_resolve(held, at->path);
    /* A path that was discarded a moment ago need not wait for the event. */
    if (place >= HELD_HERE && held_table_catch_up(held->table))
        place = held_resolve(held, at->path);
    set_place(at, place);
}

/* Whether the view may show other content than the backing file's. */
static bool may_be_shown(const ViewPath *at)
{
    return at->sight.source == POLICY_FROM_SHOWN || at->merged;
}

void view_path_turn_to_store(ViewPath *at)
{
    at->becomes_held |= at->backing != BACKING_HELD;
    set_place(at, HELD_HERE);
    g_clear_pointer(&at->shown, g_bytes_unref);
}

static void start(ViewPath *at, Fs *fs, Node *node, const char *name)
{
    *at = VIEW_PATH_NONE;
    at->fs = fs;
    {
        HOLD(&fs->lock);
        at->dir = name ? node : node->parent;
        at->missed_events = node->missed_events;
        at->changes = fs->changes;
        if (at->dir && !at->dir->remote)
            at->dir_key.watch = at->dir->watch;
        at->path = node_path(node, name);
    }
    at->name = strrchr(at->path, '/') + 1;
    at->sight = policy_see(fs->config.policy, at->path, !name && S_ISDIR(node->type));
    if (at->sight.cache != POLICY_CACHE_WATCHED || at->sight.source != POLICY_FROM_HOST)
        at->dir_key.watch = 0;
    view_path_choose_backing(at);
}

void view_path_of_name(ViewPath *at, Fs *fs, Node *dir, const char *name)
{
    start(at, fs, dir, name);
}

void view_path_on_host(ViewPath *host, const ViewPath *at)
{
    start(host, at->fs, at->dir, at->name);
    set_place(host, HELD_ON_HOST);
}

void view_path_of_node(ViewPath *at, Fs *fs, Node *node)
{
    start(at, fs, node, NULL);
    at->node = node;
}

void view_path_clear(ViewPath *at)
{
    fd_clear(&at->fd);
    if (at->replaced)
        fd_clear(&at->dir_fd);
    last_dir_put(&at->dir_key, &at->dir_fd);
    g_clear_pointer(&at->path, g_free);
    g_clear_pointer(&at->shown, g_bytes_unref);
}

/* Opens `path`, which is that of `at` or of its directory, in the tree that backs `at`. */
static int open_backing(const ViewPath *at, const char *path, int flags)
{
    const Fs *fs = at->fs;

    if (at->backing == BACKING_HOST)
        return open_beneath(fs->root_fd, path + 1, flags, 0);
    if (at->backing == BACKING_HELD)
        return open_beneath(fs->config.held->files, path + 1, flags, 0);

    const char *below = fs->config.home_fd < 0 ? NULL : path_below(path, fs->config.home);
    return below ? open_beneath(fs->config.home_fd, below, flags, 0) : -ENOENT;
}

/* A symlink or a file where the node's path has a directory. */
static int stale_if_diverted(int result)
{
    return result == -ELOOP || result == -ENOTDIR ? -ESTALE : result;
}

static char *dir_path(const ViewPath *at)
{
    return g_strndup(at->path, MAX(at->name - at->path - 1, 1));
}

/* Whether the directory's node stands for the host's and the name is in the private home, or back.
 */
static bool changes_tree(const ViewPath *at, const char *dir)
{
    PolicySource above = policy_see(at->fs->config.policy, dir, true).source;

    return (above == POLICY_FROM_HOME) != (at->backing == BACKING_HOME);
}

int view_path_open_dir(ViewPath *at)
{
    struct stat st;

    if (at->dir_fd >= 0 || (at->dir_fd = last_dir_take(&at->dir_key)) >= 0)
        return 0;

    g_autofree char *path = dir_path(at);
    g_auto(Fd) dir = stale_if_diverted(open_backing(at, path, O_PATH | O_DIRECTORY));
    if (dir < 0)
        return dir;
    if (fstat(dir, &st) < 0)
        return -errno;
    /* Git removes and remakes directories of refs all the time, and only ever means the path. */
    at->replaced = (at->dir->dev != 0 || at->backing == BACKING_HELD) &&
                   !node_stands_for(at->fs, at->dir, &st);
    if (at->replaced && at->sight.cache == POLICY_CACHE_WATCHED && !changes_tree(at, path))
        return -ESTALE;
    at->dir_fd = g_steal_fd(&dir);
    return 0;
}

static Fd make_private(const ViewPath *at, const char *path)
{
    const char *below = path_below(path, at->fs->config.home);

    return open_made_dir(at->fs->config.home_fd, below ? below : "", 0755);
}

int view_path_make_dir(ViewPath *at)
{
    int result = view_path_open_dir(at);

    if (result != -ENOENT || at->backing != BACKING_HOME || at->dir->dev != 0)
        return result;

    g_autofree char *path = dir_path(at);
    at->dir_fd = make_private(at, path);
    return MIN(at->dir_fd, 0);
}

int view_path_make_backing(ViewPath *at)
{
    if (at->fd >= 0)
        return 0;
    if (at->sight.access != POLICY_ANCESTOR || at->backing != BACKING_HOME)
        return -EROFS;
    at->fd = make_private(at, at->path);
    return MIN(at->fd, 0);
}

/*
 * NFS answers O_PATH and fstat from its cache. A real open asks the server, and after ESTALE the
 * kernel looks up the whole path that it was given again.
 */
void view_path_revalidate(const ViewPath *at)
{
    g_autofree char *path = dir_path(at);

    if (at->dir && at->dir->remote && at->sight.access != POLICY_HIDDEN) {
        g_auto(Fd) dir = open_backing(at, path, O_RDONLY | O_DIRECTORY);
    }
}

static void make_up(ViewPath *at, mode_t mode)
{
    at->st = (struct stat){
        .st_mode = mode,
        .st_ino = g_str_hash(at->path) | (ino_t)1 << 32,
        .st_nlink = 1,
        .st_uid = at->fs->uid,
        .st_gid = at->fs->gid,
        .st_blksize = 4096,
    };
}

/* One in the private home has the mode and times of its directory there, once that exists. */
static void make_up_ancestor(ViewPath *at)
{
    struct stat st;

    make_up(at, S_IFDIR | 0755);
    fd_clear(&at->fd);
    if (at->backing == BACKING_HOME)
        at->fd = open_backing(at, at->path, O_PATH | O_DIRECTORY);
    if (at->fd >= 0 && fstat(at->fd, &st) == 0) {
        st.st_dev = 0;
        st.st_ino = at->st.st_ino;
        st.st_nlink = 1;
        at->st = st;
    }
}

/* Lets the policy replace a file's content, or make up a file. `found` is the search's result. */
static int show(ViewPath *at, int found)
{
    g_autoptr(GBytes) stored = NULL;

    if (found == 0 &&
        (!S_ISREG(at->st.st_mode) || file_read(at->fd, POLICY_INDEX_LIMIT, &stored) < 0))
        return 0;
    if (found != 0 && found != -ENOENT)
        return found;

    g_autoptr(GBytes) merged = at->merged ? held_merge_config(at->fs->config.held, at->path) : NULL;
    g_clear_pointer(&at->shown, g_bytes_unref);
    if (at->sight.source == POLICY_FROM_SHOWN)
        at->shown = held_shown_content(at->backing == BACKING_HELD ? at->fs->config.held : NULL,
                                       at->fs->config.policy, at->path, merged ?: stored);
    at->shown = at->shown ?: g_steal_pointer(&merged);
    if (!at->shown)
        return found;
    if (stored && g_bytes_get_size(at->shown) == 0)
        return -ENOENT;
    if (!stored)
        make_up(at, S_IFREG | 0444);
    at->st.st_size = (off_t)g_bytes_get_size(at->shown);
    return 0;
}

static int keep_fd(ViewPath *at, int fd)
{
    fd_clear(&at->fd);
    if (fd < 0)
        return fd;
    at->fd = fd;
    return sys(fstat(fd, &at->st));
}

static bool is_private_home(const ViewPath *at)
{
    return at->backing == BACKING_HOME && strcmp(at->path, at->fs->config.home) == 0;
}

int view_path_reach(const ViewPath *at)
{
    if (is_private_home(at))
        return open_backing(at, at->path, O_PATH);
    return open_beneath(at->dir_fd, at->name, O_PATH, 0);
}

/*
 * Before an exclusive create the kernel looks the name up, and believes a name that NFS has only
 * cached. For git's lock files, make NFS ask its server.
 */
static void refresh_name(const ViewPath *at)
{
    struct statx unused;

    if (at->dir->remote && at->sight.in_git_dir && g_str_has_suffix(at->name, ".lock"))
        statx(at->dir_fd, at->name, AT_SYMLINK_NOFOLLOW | AT_STATX_FORCE_SYNC, STATX_CTIME,
              &unused);
}

/* The hot path is fstatat alone. The name is one component, so it cannot lead elsewhere. */
static int stat_backing(ViewPath *at, bool with_fd)
{
    bool is_home = is_private_home(at);
    int result = is_home ? 0 : view_path_open_dir(at);

    if (result < 0)
        return result;
    refresh_name(at);
    if (with_fd || is_home)
        return keep_fd(at, view_path_reach(at));
    return sys(fstatat(at->dir_fd, at->name, &at->st, AT_SYMLINK_NOFOLLOW));
}

static int find_name(ViewPath *at, bool with_fd)
{
    const Policy *policy = at->fs->config.policy;
    bool shown = may_be_shown(at);

    /* What is hidden as a file and as a directory is not even touched: it may be a hung mount. */
    if (at->sight.access == POLICY_HIDDEN &&
        policy_see(policy, at->path, true).access == POLICY_HIDDEN)
        return -ENOENT;
    if (at->sight.access == POLICY_ANCESTOR) {
        make_up_ancestor(at);
        return 0;
    }

    int result = stat_backing(at, with_fd || shown);
    if (shown)
        result = show(at, result);
    if (result < 0)
        return result;
    if (S_ISDIR(at->st.st_mode))
        at->sight = policy_see(policy, at->path, true);
    if (at->backing == BACKING_HELD)
        at->sight.cache = POLICY_CACHE_NEVER;
    if (at->sight.access == POLICY_ANCESTOR)
        make_up_ancestor(at);
    return at->sight.access == POLICY_HIDDEN ? -ENOENT : 0;
}

int view_path_stat(ViewPath *at)
{
    return find_name(at, false);
}

int view_path_stat_by_path(ViewPath *at)
{
    g_autofree char *path = dir_path(at);
    int dir = open_backing(at, path, O_RDONLY | O_DIRECTORY);

    if (dir < 0)
        return -ESTALE;
    fd_clear(&at->dir_fd);
    at->dir_fd = dir;
    at->replaced = true;
    return find_name(at, false);
}

int view_path_open_name(ViewPath *at)
{
    return find_name(at, true);
}

int view_path_open(ViewPath *at, int flags)
{
    if (at->sight.access == POLICY_HIDDEN)
        return -ENOENT;
    if (at->sight.access == POLICY_ANCESTOR) {
        make_up_ancestor(at);
        return 0;
    }

    if (flags == O_PATH && at->dir_fd < 0)
        at->dir_fd = last_dir_take(&at->dir_key);

    bool near = flags == O_PATH && at->dir_fd >= 0;
    int result = keep_fd(at, near ? view_path_reach(at)
                                  : stale_if_diverted(open_backing(at, at->path, flags)));
    if (may_be_shown(at) && (flags & O_ACCMODE) == O_RDONLY)
        result = show(at, result);
    if (result < 0)
        return result;
    if ((at->st.st_mode & S_IFMT) != at->node->type)
        return -ESTALE;
    at->replaced = !node_stands_for(at->fs, at->node, &at->st);
    return 0;
}

static int reopen(ViewPath *at, int fd, int flags)
{
    return keep_fd(at, fd_reopen(fd, flags));
}

/* O_NONBLOCK, because the host may have put a FIFO there. It also fails on a lease, though. */
static int open_at_path(ViewPath *at, int flags)
{
    int result = view_path_open(at, flags == O_PATH ? flags : flags | O_NONBLOCK | O_NOCTTY);

    if (result == -EWOULDBLOCK && (result = view_path_open(at, O_PATH)) == 0)
        result = reopen(at, at->fd, flags);
    return result == -EISDIR || result == -ENXIO ? -ESTALE : result;
}

int view_path_open_file(ViewPath *at, int flags, bool is_retry)
{
    bool changes = (flags & O_ACCMODE) != O_RDONLY || (flags & O_TRUNC);

    flags &= HOST_OPEN_FLAGS | O_PATH;
    if (!at->node)
        return reopen(at, at->fd, flags);

    int result = open_at_path(at, flags);
    if (result == 0 ? !at->replaced : result != -ENOENT && result != -ESTALE)
        return result;
    if (!is_retry)
        return -ESTALE;

    /* The path led to this node a moment ago, or it is /proc/self/fd/N, or a mount's root. */
    bool may_borrow = !at->shown && flags != O_PATH && !(at->backing == BACKING_HELD && changes);
    g_auto(Fd) borrowed = may_borrow ? handle_borrow(at->fs, at->node, changes) : -1;
    return borrowed >= 0 ? reopen(at, borrowed, flags) : result;
}

int view_path_open_node(ViewPath *at, bool to_change)
{
    int result = view_path_open(at, O_PATH);

    if (result == 0 && !at->replaced)
        return 0;

    int borrowed = handle_borrow(at->fs, at->node, to_change);
    if (borrowed >= 0) {
        g_clear_pointer(&at->shown, g_bytes_unref);
        at->replaced = true;
        return keep_fd(at, borrowed);
    }
    if (to_change && borrowed != -EBADF)
        return borrowed;
    if (result == 0 && S_ISDIR(at->node->type) && at->sight.cache == POLICY_CACHE_WATCHED)
        return -ESTALE;
    return result;
}

int view_path_access(const ViewPath *at, int mask)
{
    return sys(syscall(SYS_faccessat2, at->fd, "", mask, AT_EMPTY_PATH | AT_EACCESS));
}

int view_path_open_listing(ViewPath *at)
{
    /* The names that are held in it come from the table. */
    if (at->backing == BACKING_HELD && S_ISDIR(held_type(at->fs->root_fd, at->path)))
        return open_beneath(at->fs->root_fd, at->path + 1, O_RDONLY | O_DIRECTORY, 0);
    if (at->sight.access != POLICY_ANCESTOR)
        return fd_reopen(at->fd, O_RDONLY | O_DIRECTORY);
    if (at->backing != BACKING_HOME)
        return -ENOENT;
    return open_backing(at, at->path, O_RDONLY | O_DIRECTORY);
}
