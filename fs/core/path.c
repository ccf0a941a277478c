#include "fs/core/path.h"

#include <fcntl.h>
#include <string.h>

#include "fs/core/handle.h"
#include "policy/base/file.h"
#include "policy/base/open.h"
#include "policy/base/text.h"

static void start(Place *place, Fs *fs, Node *node, const char *name)
{
    *place = PLACE_NONE;
    place->fs = fs;
    {
        HOLD(&fs->lock);
        place->dir = name ? node : node->parent;
        place->unclaimed = node->unclaimed;
        place->changes = fs->changes;
        if (place->dir && !place->dir->remote)
            place->recent.watch = place->dir->watch;
        place->path = node_path(node, name);
    }
    place->name = strrchr(place->path, '/') + 1;
    place->sight = policy_see(fs->config.policy, place->path, !name && S_ISDIR(node->type));
    if (place->sight.cache != POLICY_CACHE_WATCHED || place->sight.source != POLICY_FROM_HOST)
        place->recent.watch = 0;
}

void place_of_name(Place *place, Fs *fs, Node *dir, const char *name)
{
    start(place, fs, dir, name);
}

void place_of_node(Place *place, Fs *fs, Node *node)
{
    start(place, fs, node, NULL);
    place->node = node;
}

void place_clear(Place *place)
{
    fd_clear(&place->fd);
    if (place->astray)
        fd_clear(&place->dir_fd);
    recent_put(&place->recent, &place->dir_fd);
    g_clear_pointer(&place->path, g_free);
    g_clear_pointer(&place->shown, g_bytes_unref);
}

bool place_trees_differ(const Place *one, const Place *other)
{
    return (one->sight.source == POLICY_FROM_HOME) != (other->sight.source == POLICY_FROM_HOME);
}

/* Opens `path`, which is the place's or its directory's, in the tree that backs the place. */
static int open_backing(const Place *place, const char *path, int flags)
{
    const Fs *fs = place->fs;

    if (place->sight.source != POLICY_FROM_HOME)
        return open_beneath(fs->root_fd, path + 1, flags, 0);

    const char *below = fs->config.home_fd < 0 ? NULL : path_below(path, fs->config.home);
    return below ? open_beneath(fs->config.home_fd, below, flags, 0) : -ENOENT;
}

/* A symlink or a file where the node's path has a directory. */
static int stale_if_diverted(int result)
{
    return result == -ELOOP || result == -ENOTDIR ? -ESTALE : result;
}

static char *dir_path(const Place *place)
{
    return g_strndup(place->path, MAX(place->name - place->path - 1, 1));
}

static bool is_node(Fs *fs, const Node *node, const struct stat *st)
{
    HOLD(&fs->lock);
    return node_is(node, st);
}

/* Whether the directory's node stands for the host's and the name is in the private home, or back.
 */
static bool changes_tree(const Place *place, const char *dir)
{
    PolicySource above = policy_see(place->fs->config.policy, dir, true).source;

    return (above == POLICY_FROM_HOME) != (place->sight.source == POLICY_FROM_HOME);
}

/* The private home has no directory for a passage until a name in it is used. */
static int make_private_passage(const Place *place, const char *path)
{
    const char *below = path_below(path, place->fs->config.home);
    g_auto(GStrv) names = g_strsplit(below ? below : "", "/", -1);
    int dir = open_beneath(place->fs->config.home_fd, "", O_PATH, 0);

    for (GStrv name = names; dir >= 0 && *name; name++) {
        g_auto(Fd) parent = dir;

        mkdirat(parent, *name, 0700);
        dir = open_beneath(parent, *name, O_PATH | O_DIRECTORY, 0);
    }
    return dir;
}

int place_open_dir(Place *place)
{
    struct stat st;

    if (place->dir_fd >= 0 || (place->dir_fd = recent_take(&place->recent)) >= 0)
        return 0;

    g_autofree char *path = dir_path(place);
    g_auto(Fd) dir = stale_if_diverted(open_backing(place, path, O_PATH | O_DIRECTORY));
    if (dir == -ENOENT && place->sight.source == POLICY_FROM_HOME && place->dir->dev == 0)
        dir = make_private_passage(place, path);
    if (dir < 0)
        return dir;
    if (fstat(dir, &st) < 0)
        return -errno;
    /* Git removes and remakes directories of refs all the time, and only ever means the path. */
    place->astray = place->dir->dev != 0 && !is_node(place->fs, place->dir, &st);
    if (place->astray && place->sight.cache == POLICY_CACHE_WATCHED && !changes_tree(place, path))
        return -ESTALE;
    place->dir_fd = g_steal_fd(&dir);
    return 0;
}

/*
 * NFS answers O_PATH and fstat from its cache. A real open asks the server, and after ESTALE the
 * kernel looks up the whole path that it was given again.
 */
void place_revalidate(const Place *place)
{
    g_autofree char *path = dir_path(place);

    if (place->dir && place->dir->remote && place->sight.access != POLICY_HIDDEN) {
        g_auto(Fd) dir = open_backing(place, path, O_RDONLY | O_DIRECTORY);
    }
}

static void make_up(Place *place, mode_t mode)
{
    place->st = (struct stat){
        .st_mode = mode,
        .st_ino = g_str_hash(place->path) | (ino_t)1 << 32,
        .st_nlink = 1,
        .st_uid = place->fs->uid,
        .st_gid = place->fs->gid,
        .st_blksize = 4096,
    };
}

/* Lets the policy replace a file's content, or make up a file. `found` is the search's result. */
static int show(Place *place, int found)
{
    g_autoptr(GBytes) stored = NULL;

    if (found == 0 &&
        (!S_ISREG(place->st.st_mode) || file_read(place->fd, POLICY_CONTENT_LIMIT, &stored) < 0))
        return 0;
    if (found != 0 && found != -ENOENT)
        return found;
    g_clear_pointer(&place->shown, g_bytes_unref);
    place->shown = policy_shown_content(place->fs->config.policy, place->path, stored);
    if (!place->shown)
        return found;
    if (!stored)
        make_up(place, S_IFREG | 0444);
    place->st.st_size = (off_t)g_bytes_get_size(place->shown);
    return 0;
}

static int keep_fd(Place *place, int fd)
{
    fd_clear(&place->fd);
    if (fd < 0)
        return fd;
    place->fd = fd;
    return sys(fstat(fd, &place->st));
}

static bool is_private_home(const Place *place)
{
    return place->sight.source == POLICY_FROM_HOME &&
           strcmp(place->path, place->fs->config.home) == 0;
}

int place_reach(const Place *place)
{
    if (is_private_home(place))
        return open_backing(place, place->path, O_PATH);
    return open_beneath(place->dir_fd, place->name, O_PATH, 0);
}

/*
 * Before an exclusive create the kernel looks the name up, and believes a name that NFS has only
 * cached. For git's lock files, make NFS ask its server.
 */
static void refresh_name(const Place *place)
{
    struct statx unused;

    if (place->dir->remote && place->sight.cache == POLICY_CACHE_NEVER &&
        g_str_has_suffix(place->name, ".lock"))
        statx(place->dir_fd, place->name, AT_SYMLINK_NOFOLLOW | AT_STATX_FORCE_SYNC, STATX_CTIME,
              &unused);
}

/* The hot path is fstatat alone. The name is one component, so it cannot lead elsewhere. */
static int stat_backing(Place *place, bool with_fd)
{
    bool is_home = is_private_home(place);
    int result = is_home ? 0 : place_open_dir(place);

    if (result < 0)
        return result;
    refresh_name(place);
    if (with_fd || is_home)
        return keep_fd(place, place_reach(place));
    return sys(fstatat(place->dir_fd, place->name, &place->st, AT_SYMLINK_NOFOLLOW));
}

static int find_name(Place *place, bool with_fd)
{
    const Policy *policy = place->fs->config.policy;
    bool shown = place->sight.source == POLICY_FROM_SHOWN;

    /* What is hidden as a file and as a directory is not even touched: it may be a hung mount. */
    if (place->sight.access == POLICY_HIDDEN &&
        policy_see(policy, place->path, true).access == POLICY_HIDDEN)
        return -ENOENT;
    if (place->sight.access == POLICY_ANCESTOR) {
        make_up(place, S_IFDIR | 0755);
        return 0;
    }

    int result = stat_backing(place, with_fd || shown);
    if (shown)
        result = show(place, result);
    if (result < 0)
        return result;
    if (S_ISDIR(place->st.st_mode))
        place->sight = policy_see(policy, place->path, true);
    if (place->sight.access == POLICY_ANCESTOR) {
        fd_clear(&place->fd);
        make_up(place, S_IFDIR | 0755);
    }
    return place->sight.access == POLICY_HIDDEN ? -ENOENT : 0;
}

int place_stat(Place *place)
{
    return find_name(place, false);
}

bool place_may_follow_path(Fs *fs, const Node *dir)
{
    HOLD(&fs->lock);
    const Node *up = dir;

    while (up && up->attached)
        up = up->parent;
    return !up || dir->remote;
}

int place_stat_by_path(Place *place)
{
    g_autofree char *path = dir_path(place);
    int dir = open_backing(place, path, O_RDONLY | O_DIRECTORY);

    if (dir < 0)
        return -ESTALE;
    fd_clear(&place->dir_fd);
    place->dir_fd = dir;
    place->astray = true;
    return find_name(place, false);
}

int place_open_name(Place *place)
{
    return find_name(place, true);
}

int place_open_path(Place *place, int flags)
{
    if (place->sight.access == POLICY_HIDDEN)
        return -ENOENT;
    if (place->sight.access == POLICY_ANCESTOR) {
        make_up(place, S_IFDIR | 0755);
        return 0;
    }

    if (flags == O_PATH && place->dir_fd < 0)
        place->dir_fd = recent_take(&place->recent);

    bool near = flags == O_PATH && place->dir_fd >= 0;
    int result = keep_fd(place, near ? place_reach(place)
                                     : stale_if_diverted(open_backing(place, place->path, flags)));
    if (place->sight.source == POLICY_FROM_SHOWN && (flags & O_ACCMODE) == O_RDONLY)
        result = show(place, result);
    if (result < 0)
        return result;
    if ((place->st.st_mode & S_IFMT) != place->node->type)
        return -ESTALE;
    place->astray = !is_node(place->fs, place->node, &place->st);
    return 0;
}

int place_open_node(Place *place, bool to_change)
{
    int result = place_open_path(place, O_PATH);

    if (result == 0 && !place->astray)
        return 0;

    int borrowed = handle_borrow(place->fs, place->node, to_change);
    if (borrowed >= 0) {
        g_clear_pointer(&place->shown, g_bytes_unref);
        place->astray = true;
        return keep_fd(place, borrowed);
    }
    if (to_change && borrowed != -EBADF)
        return borrowed;
    if (result == 0 && S_ISDIR(place->node->type) && place->sight.cache == POLICY_CACHE_WATCHED)
        return -ESTALE;
    return result;
}

int place_open_listing(Place *place)
{
    if (place->sight.access != POLICY_ANCESTOR)
        return fd_reopen(place->fd, O_RDONLY | O_DIRECTORY);
    if (place->sight.source != POLICY_FROM_HOME)
        return -ENOENT;
    return open_backing(place, place->path, O_RDONLY | O_DIRECTORY);
}
