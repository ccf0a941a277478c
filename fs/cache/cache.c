#include "fs/cache/cache.h"

#include <fcntl.h>
#include <linux/magic.h>
#include <sys/vfs.h>

#include "fs/cache/negative.h"
#include "fs/cache/watcher.h"
#include "fs/core/draft.h"
#include "fs/core/lifetime.h"
#include "fs/core/notifier.h"

StampHash cache_settled_stamp(const struct stat *st, bool remote)
{
    Stamp stamp = stamp_of(st);

    return st->st_dev != 0 && stamp_unsettled_for(&stamp, remote) == 0 ? stamp_hash(st) : 0;
}

ino_t cache_inode_number(const Fs *fs, dev_t dev, ino_t ino)
{
    return dev == fs->workspace_dev ? ino : ino ^ (((dev * 0x9e3779b97f4a7c15ULL) >> 49 | 1) << 48);
}

bool cache_is_local(int fd)
{
    static const unsigned local[] = {
        EXT4_SUPER_MAGIC,
        XFS_SUPER_MAGIC,
        BTRFS_SUPER_MAGIC,
        TMPFS_MAGIC,
        F2FS_SUPER_MAGIC,
        OVERLAYFS_SUPER_MAGIC,
        RAMFS_MAGIC,
        SQUASHFS_MAGIC,
        EROFS_SUPER_MAGIC_V1,
        0x2fc12fc1 /* ZFS */,
        0xca451a4e /* bcachefs */,
    };
    struct statfs about;

    if (fstatfs(fd, &about) < 0)
        return false;
    for (size_t i = 0; i < G_N_ELEMENTS(local); i++)
        if ((unsigned)about.f_type == local[i])
            return true;
    return false;
}

static bool is_remote(const ViewPath *at)
{
    if (at->st.st_dev == 0)
        return false;
    if (at->st.st_dev == at->dir->dev)
        return at->dir->remote;

    g_auto(Fd) fd = view_path_reach(at);
    return !cache_is_local(fd);
}

static double attribute_lifetime(const ViewPath *at, const Node *node)
{
    bool is_dir = S_ISDIR(node->type);

    /* An event may have come, and found no node, since the attributes were taken. */
    if (!at->node && at->dir->missed_events != at->missed_events)
        return 0;
    if (at->replaced || at->shown || at->backing == BACKING_HELD ||
        (is_dir && at->sight.cache != POLICY_CACHE_WATCHED))
        return 0;
    /* A write through another link raises its event in a directory that we may not watch. */
    if (!node->attached || node->remote || (!is_dir && at->st.st_nlink > 1))
        return LIFETIME_SHORT;
    return lifetime_in(is_dir ? node : node->parent);
}

/*
 * The kernel keeps a listing until the directory's mtime moves, which two changes within one tick
 * do not show. Where no watch covers that, a listing lasts only while its stamp does.
 */
static bool listing_is_stale(Node *node, double lifetime, StampHash stamp)
{
    if (!S_ISDIR(node->type) || !node->has_pages || node->pages_stamp == stamp ||
        (lifetime == LIFETIME_LONG && node->pages_stamp != STAMP_FOREIGN))
        return false;
    node->has_pages = false;
    return true;
}

double cache_attributes(const ViewPath *at, Node *node, struct stat *shown)
{
    Fs *fs = at->fs;
    StampHash stamp = stamp_hash(&at->st);

    pthread_mutex_lock(&fs->lock);
    double lifetime = attribute_lifetime(at, node);
    bool stale = listing_is_stale(node, lifetime, stamp);
    /* A new symlink can have the old one's inode number. */
    bool retargeted = S_ISLNK(node->type) && node->sent_stamp && node->sent_stamp != stamp;
    node->sent_stamp = stamp;
    /* The kernel discards an answer that a write has overtaken. */
    bool overtaken = node->changing || at->changes != fs->changes;
    node->shrunk |= at->st.st_size < node->size;
    node->size = overtaken ? MAX(node->size, at->st.st_size) : at->st.st_size;
    pthread_mutex_unlock(&fs->lock);
    if (retargeted)
        notifier_expire_link(fs, node_id(fs, node));
    /* No request is made with a listing's page locked, so this cannot wait for us. */
    if (stale)
        fuse_lowlevel_notify_inval_inode(fs->session, node_id(fs, node), 0, 0);

    g_autoptr(Draft) draft = draft_of(fs, node);
    *shown = at->st;
    if (draft) {
        draft_describe(draft, shown);
        lifetime = 0;
    }
    shown->st_ino = cache_inode_number(fs, at->st.st_dev, at->st.st_ino);
    if (fs->config.own_ids) {
        shown->st_uid = fs->uid;
        shown->st_gid = fs->gid;
    }
    return lifetime;
}

static double entry_lifetime(const ViewPath *at, const Node *node)
{
    if (at->replaced || at->shown)
        return 0;
    if (at->sight.cache == POLICY_CACHE_NEVER && !S_ISDIR(node->type))
        return 0;
    if (at->sight.cache == POLICY_CACHE_AT_REST && !S_ISDIR(node->type)) {
        Stamp stamp = stamp_of(&at->st);

        if (lifetime_in(at->dir) != LIFETIME_LONG || stamp_unsettled_for(&stamp, true))
            return 0;
    }
    return lifetime_in(at->dir);
}

Node *cache_enter(ViewPath *at, struct fuse_entry_param *entry)
{
    Fs *fs = at->fs;
    bool remote = is_remote(at);

    pthread_mutex_lock(&fs->lock);
    Node *node = node_find(fs, at->dir, at->name);
    if (!node || !node_is(node, &at->st)) {
        node = node_add(fs, at->dir, at->name, &at->st, remote);
        negative_cache_forget(fs, at->dir, at->name);
    }
    node->lookups++;
    if (at->backing == BACKING_HELD)
        node->lives_on = true;
    bool wants_watch = watcher_wants(fs, node);
    *entry = (struct fuse_entry_param){
        .ino = node_id(fs, node),
        .entry_timeout = entry_lifetime(at, node),
    };
    node->uncached = entry->entry_timeout == 0 && S_ISREG(node->type);
    pthread_mutex_unlock(&fs->lock);

    if (wants_watch)
        watcher_add(at, node);
    entry->attr_timeout = cache_attributes(at, node, &entry->attr);
    /* So that the observer can tell a stat from the lookup that any use of the name needs. */
    if (fs->config.exact && !S_ISDIR(node->type))
        entry->attr_timeout = 0;
    return node;
}

double cache_enter_absent(const ViewPath *at)
{
    if (at->sight.access == POLICY_HIDDEN)
        return negative_cache_add(at);
    if (at->dir_fd < 0)
        return 0; /* it is the directory that is missing */
    if (at->replaced || at->sight.cache != POLICY_CACHE_WATCHED || at->fs->config.exact)
        return 0;
    return negative_cache_add(at);
}

int cache_expire_attributes(Fs *fs, fuse_ino_t id)
{
    return fuse_lowlevel_notify_inval_inode(fs->session, id, -1, 0);
}

int cache_expire_node(Fs *fs, const Node *node)
{
    return node->uncached && !node->handles ? 0 : cache_expire_attributes(fs, node_id(fs, node));
}

void cache_expire_aliases(Fs *fs, const struct stat *st, const Node *except)
{
    HOLD(&fs->lock);
    Node *first = node_find_alias(fs, st);

    for (Node *node = first; node; node = node_next_alias(node, first))
        if (node != except)
            cache_expire_node(fs, node);
}

void cache_change_begin(Fs *fs, Node *node)
{
    HOLD(&fs->lock);
    node->changing++;
}

int cache_change_end(Fs *fs, Node *node, int fd, struct stat *st)
{
    int result = sys(fstat(fd, st));

    pthread_mutex_lock(&fs->lock);
    bool has_aliases = node->next_alias != node;
    node->changing--;
    fs->changes++;
    node->size = result == 0 ? st->st_size : G_MAXINT64;
    if (result == 0)
        node->own_stamp = stamp_hash(st);
    pthread_mutex_unlock(&fs->lock);
    if (result == 0 && has_aliases)
        cache_expire_aliases(fs, st, node);
    return result;
}

void cache_mark_own(Fs *fs, Node *node, const struct stat *st)
{
    HOLD(&fs->lock);
    node->own_stamp = stamp_hash(st);
}

bool cache_is_own(Fs *fs, const Node *node)
{
    HOLD(&fs->lock);
    return node->own_stamp != 0;
}

void cache_expire_locked(const ViewPath *at)
{
    if (!at->sight.in_git_dir || !g_str_has_suffix(at->name, ".lock"))
        return;

    g_autofree char *name = g_strndup(at->name, strlen(at->name) - strlen(".lock"));
    HOLD(&at->fs->lock);
    const Node *node = node_find(at->fs, at->dir, name);
    if (node)
        cache_expire_node(at->fs, node);
}

void cache_remove(const ViewPath *at)
{
    Fs *fs = at->fs;
    bool has_links = !S_ISDIR(at->st.st_mode) && at->st.st_nlink > 1;

    pthread_mutex_lock(&fs->lock);
    Node *node = node_find(fs, at->dir, at->name);
    if (node) {
        node->removed = true;
        node->left_links = has_links;
        node_detach(fs, node);
    }
    pthread_mutex_unlock(&fs->lock);
    if (has_links)
        cache_expire_aliases(fs, &at->st, node);
}

void cache_disown(const ViewPath *at)
{
    HOLD(&at->fs->lock);
    if (at->node->attached)
        notifier_drop_name(at->fs, node_id(at->fs, at->dir), at->name);
    node_detach(at->fs, at->node);
}

/* The kernel moves its entries as we do ours. One of them may be a stale one that we lack. */
static void move_nodes(const ViewPath *from, const ViewPath *to, bool exchange)
{
    Fs *fs = from->fs;

    HOLD(&fs->lock);
    Node *moved = node_find(fs, from->dir, from->name);
    Node *other = node_find(fs, to->dir, to->name);
    bool current = moved && node_is(moved, &from->st);

    negative_cache_forget(fs, to->dir, to->name);
    if (exchange && moved && other)
        node_exchange(fs, moved, other);
    else if (moved)
        node_move(fs, moved, to->dir, to->name);
    else if (other)
        node_move(fs, other, from->dir, from->name);
    if (!current)
        notifier_drop_name(fs, node_id(fs, to->dir), to->name);
}

void cache_move(ViewPath *from, const ViewPath *to, bool exchange)
{
    move_nodes(from, to, exchange);
    fstatat(to->dir_fd, to->name, &from->st, AT_SYMLINK_NOFOLLOW);
    if (from->st.st_nlink > 1 && !S_ISDIR(from->st.st_mode))
        cache_expire_aliases(from->fs, &from->st, NULL);
}
