#include "fs/cache/cache.h"

#include <fcntl.h>
#include <linux/magic.h>
#include <sys/vfs.h>

#include "fs/cache/negative.h"
#include "fs/cache/watch.h"
#include "fs/core/lifetime.h"
#include "fs/core/notifier.h"

/* File times come from a clock that ticks at least this often; on coarse filesystems, the other. */
#define TICK_MICROSECONDS 20000
#define COARSE_TICK_MICROSECONDS 2000000

static uint64_t mix(uint64_t hash, uint64_t value)
{
    hash = (hash ^ value) * 0x9e3779b97f4a7c15ULL;
    return hash ^ (hash >> 29);
}

StampHash cache_stamp(const struct stat *st)
{
    const uint64_t parts[] = {
        st->st_ino,         st->st_size,         st->st_mode,        st->st_nlink,
        st->st_ctim.tv_sec, st->st_ctim.tv_nsec, st->st_mtim.tv_sec, st->st_mtim.tv_nsec,
    };
    uint64_t hash = 0;

    for (size_t i = 0; i < G_N_ELEMENTS(parts); i++)
        hash = mix(hash, parts[i]);
    return hash | 1;
}

StampHash cache_settled_stamp(const struct stat *st, bool remote)
{
    gint64 changed = (gint64)st->st_ctim.tv_sec * G_USEC_PER_SEC + st->st_ctim.tv_nsec / 1000;
    bool coarse = remote || st->st_ctim.tv_nsec == 0;
    gint64 tick = coarse ? COARSE_TICK_MICROSECONDS : TICK_MICROSECONDS;

    return st->st_dev != 0 && g_get_real_time() - changed > tick ? cache_stamp(st) : 0;
}

ino_t cache_inode_number(const Fs *fs, dev_t dev, ino_t ino)
{
    return dev == fs->workspace_dev ? ino : ino ^ ((mix(1, dev) >> 49 | 1) << 48);
}

/* Filesystems on which every change raises an inotify event on this machine. */
static bool is_local(int fd)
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

static bool is_remote(const Place *place)
{
    if (place->st.st_dev == 0)
        return false;
    if (place->st.st_dev == place->dir->dev)
        return place->dir->remote;

    g_auto(Fd) fd = place_reach(place);
    return !is_local(fd);
}

static double attribute_lifetime(const Place *place, const Node *node)
{
    bool is_dir = S_ISDIR(node->type);

    /* An event may have come, and found no node, since the attributes were taken. */
    if (!place->node && place->dir->unclaimed != place->unclaimed)
        return 0;
    if (place->astray || place->shown || (is_dir && place->sight.cache != POLICY_CACHE_WATCHED))
        return 0;
    /* A write through another link raises its event in a directory that we may not watch. */
    if (!node->attached || node->remote || (!is_dir && place->st.st_nlink > 1))
        return LIFETIME_SHORT;
    return lifetime_in(is_dir ? node : node->parent);
}

/*
 * The kernel keeps a listing until the directory's mtime moves, which two changes within one tick
 * do not show. Where no watch covers that, a listing lasts only while its stamp does.
 */
static bool listing_is_stale(Node *node, double lifetime, StampHash stamp)
{
    if (!S_ISDIR(node->type) || !node->has_pages || node->paged == stamp ||
        (lifetime == LIFETIME_LONG && node->paged != STAMP_FOREIGN))
        return false;
    node->has_pages = false;
    return true;
}

double cache_attributes(const Place *place, Node *node, struct stat *shown)
{
    Fs *fs = place->fs;
    StampHash stamp = cache_stamp(&place->st);

    pthread_mutex_lock(&fs->lock);
    double lifetime = attribute_lifetime(place, node);
    bool stale = listing_is_stale(node, lifetime, stamp);
    /* A new symlink can have the old one's inode number. */
    bool retargeted = S_ISLNK(node->type) && node->told && node->told != stamp;
    node->told = stamp;
    /* The kernel discards an answer that a write has overtaken. */
    bool overtaken = node->changing || place->changes != fs->changes;
    node->size = overtaken ? MAX(node->size, place->st.st_size) : place->st.st_size;
    pthread_mutex_unlock(&fs->lock);
    if (retargeted)
        courier_expire_link(fs, node_id(fs, node));
    /* No request is made with a listing's page locked, so this cannot wait for us. */
    if (stale)
        fuse_lowlevel_notify_inval_inode(fs->session, node_id(fs, node), 0, 0);

    *shown = place->st;
    shown->st_ino = cache_inode_number(fs, place->st.st_dev, place->st.st_ino);
    if (fs->config.own_ids) {
        shown->st_uid = fs->uid;
        shown->st_gid = fs->gid;
    }
    return lifetime;
}

static double entry_lifetime(const Place *place, const Node *node)
{
    if (place->astray || place->shown)
        return 0;
    if (place->sight.cache == POLICY_CACHE_NEVER && !S_ISDIR(node->type))
        return 0;
    return lifetime_in(place->dir);
}

Node *cache_enter(Place *place, struct fuse_entry_param *entry)
{
    Fs *fs = place->fs;
    bool remote = is_remote(place);

    pthread_mutex_lock(&fs->lock);
    Node *node = node_find(fs, place->dir, place->name);
    if (!node || !node_is(node, &place->st)) {
        node = node_add(fs, place->dir, place->name, &place->st, remote);
        absence_forget(fs, place->dir, place->name);
    }
    node->lookups++;
    bool wants_watch = watch_is_wanted(fs, node);
    *entry = (struct fuse_entry_param){
        .ino = node_id(fs, node),
        .entry_timeout = entry_lifetime(place, node),
    };
    node->uncached = entry->entry_timeout == 0 && S_ISREG(node->type);
    pthread_mutex_unlock(&fs->lock);

    if (wants_watch)
        watch_add(place, node);
    entry->attr_timeout = cache_attributes(place, node, &entry->attr);
    /* So that the observer can tell a stat from the lookup that any use of the name needs. */
    if (fs->config.exact && !S_ISDIR(node->type))
        entry->attr_timeout = 0;
    return node;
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

    for (Node *node = first; node; node = node->next_alias == first ? NULL : node->next_alias)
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
        node->own = cache_stamp(st);
    pthread_mutex_unlock(&fs->lock);
    if (result == 0 && has_aliases)
        cache_expire_aliases(fs, st, node);
    return result;
}

void cache_mark_own(Fs *fs, Node *node, const struct stat *st)
{
    HOLD(&fs->lock);
    node->own = cache_stamp(st);
}

void cache_remove(const Place *place)
{
    Fs *fs = place->fs;

    pthread_mutex_lock(&fs->lock);
    Node *node = node_find(fs, place->dir, place->name);
    if (node) {
        node->removed = true;
        node_detach(fs, node);
    }
    pthread_mutex_unlock(&fs->lock);
    if (!S_ISDIR(place->st.st_mode) && place->st.st_nlink > 1)
        cache_expire_aliases(fs, &place->st, node);
}
