#include "fs/cache/reconcile.h"

#include <fcntl.h>
#include <sys/inotify.h>

#include "fs/cache/cache.h"
#include "fs/cache/negative.h"
#include "fs/cache/replay.h"
#include "fs/core/notifier.h"

/* Returns a reference to the node that the name no longer leads to, if there is one. */
static Node *check_name(ViewPath *at, bool exists)
{
    Fs *fs = at->fs;

    HOLD(&fs->lock);
    Node *node = node_find(fs, at->dir, at->name);
    if (node && exists && node_is(node, &at->st))
        return NULL;
    negative_cache_forget(fs, at->dir, at->name);
    if (!node) {
        notifier_expire_name(fs, node_id(fs, at->dir), at->name);
        return NULL;
    }
    notifier_drop_name(fs, node_id(fs, at->dir), at->name);
    cache_expire_node(fs, node);
    node_detach(fs, node);
    return node_ref(node);
}

/* After the names: expiring one waits for a listing that is under way. */
static void expire_directory(Fs *fs, const Node *dir)
{
    cache_expire_attributes(fs, node_id(fs, dir));
    notifier_expire_listing(fs, node_id(fs, dir));
}

/* A file's pages can stay: the kernel drops them itself when it learns of a new mtime. */
static void expire_file(ViewPath *at)
{
    Fs *fs = at->fs;

    cache_expire_aliases(fs, &at->st, NULL);

    HOLD(&fs->lock);
    Node *node = node_find(fs, at->dir, at->name);
    if (!node) {
        at->dir->missed_events++;
        return;
    }
    /* The reply that introduces the node is still on its way, with the old attributes. */
    if (cache_expire_node(fs, node) == -ENOENT)
        notifier_expire_name(fs, node_id(fs, at->dir), at->name);
    if (S_ISREG(node->type))
        node->pages_stamp = 0;
    if (S_ISLNK(node->type))
        notifier_expire_link(fs, node_id(fs, node));
}

/* The node follows its file, so that whoever has it open, or is in it, carries on. */
static void follow_rename(Fs *fs, const HostChange *change)
{
    g_auto(ViewPath) from = VIEW_PATH_NONE;
    g_auto(ViewPath) to = VIEW_PATH_NONE;

    view_path_of_name(&from, fs, change->from_dir, change->from_name);
    view_path_of_name(&to, fs, change->dir, change->name);
    bool arrived = view_path_stat(&to) == 0;
    bool stayed = view_path_stat(&from) == 0;

    Node *old = check_name(&to, arrived);
    pthread_mutex_lock(&fs->lock);
    Node *node = node_find(fs, from.dir, from.name);
    if (node && arrived && node_is(node, &to.st) && !(stayed && node_is(node, &from.st))) {
        node_move(fs, node, to.dir, to.name);
        notifier_drop_name(fs, node_id(fs, to.dir), to.name);
        notifier_drop_name(fs, node_id(fs, from.dir), from.name);
        /*
         * Until now a listing went by the old path, and may be that of a successor. Expiring any
         * name in the directory first waits for one that the kernel has yet to store.
         */
        if (S_ISDIR(node->type)) {
            notifier_expire_name(fs, node_id(fs, node), POLICY_SCRATCH_PREFIX);
            notifier_expire_listing(fs, node_id(fs, node));
        }
    }
    pthread_mutex_unlock(&fs->lock);

    Node *left = check_name(&from, stayed);
    expire_directory(fs, from.dir);
    expire_directory(fs, to.dir);
    if (arrived) {
        expire_file(&to);
        replay_queue(REPLAY_ARRIVAL, &to, &from, old, change->mask);
    } else {
        replay_queue(REPLAY_REMOVAL, &from, NULL, left, change->mask);
    }
    node_put(fs, left);
    node_put(fs, old);
}

/* A file that nobody has open can be deleted, and its inode number given to its successor. */
static bool may_be_reused(const ViewPath *at)
{
    HOLD(&at->fs->lock);
    const Node *node = node_find(at->fs, at->dir, at->name);

    return node && !node->handles && (S_ISREG(node->type) || S_ISLNK(node->type));
}

static void follow_name(Fs *fs, const HostChange *change)
{
    g_auto(ViewPath) at = VIEW_PATH_NONE;

    view_path_of_name(&at, fs, change->dir, change->name);
    bool exists = view_path_stat(&at) == 0;
    Node *old = check_name(&at, exists && !((change->mask & IN_DELETE) && may_be_reused(&at)));

    expire_directory(fs, at.dir);
    if (exists)
        expire_file(&at);
    if (old) {
        struct stat st = {.st_dev = old->dev, .st_ino = old->ino};

        cache_expire_aliases(fs, &st, old);
    }
    if (change->mask & (IN_DELETE | IN_MOVED_FROM))
        replay_queue(REPLAY_REMOVAL, &at, NULL, old, change->mask);
    else if (exists)
        replay_queue(old || (change->mask & IN_MOVED_TO) ? REPLAY_ARRIVAL : REPLAY_CREATION, &at,
                     NULL, old, change->mask);
    node_put(fs, old);
}

static StampHash own_stamp(const ViewPath *at)
{
    HOLD(&at->fs->lock);
    const Node *node = node_find(at->fs, at->dir, at->name);

    return node ? node->own_stamp : 0;
}

/* Whether the last change was the view's own, or one is under way. `own` is from before the stat.
 */
static bool is_own_change(const ViewPath *at, StampHash own)
{
    Fs *fs = at->fs;
    StampHash stamp = stamp_hash(&at->st);

    HOLD(&fs->lock);
    const Node *node = node_find(fs, at->dir, at->name);
    if (!node || (!node->changing && node->own_stamp == own && own != stamp))
        return false;
    /* A change by the host can hide behind it. */
    if (node->sent_stamp != stamp)
        cache_expire_attributes(fs, node_id(fs, node));
    return true;
}

static void follow_file(Fs *fs, const HostChange *change)
{
    g_auto(ViewPath) at = VIEW_PATH_NONE;

    view_path_of_name(&at, fs, change->dir, change->name);
    StampHash own = own_stamp(&at);
    if (view_path_stat(&at) < 0 || is_own_change(&at, own))
        return;
    expire_file(&at);
    replay_queue(REPLAY_TOUCH, &at, NULL, NULL, change->mask);
}

static void follow_directory(Fs *fs, Node *dir, uint32_t mask)
{
    g_auto(ViewPath) at = VIEW_PATH_NONE;

    view_path_of_node(&at, fs, dir);
    /* The directory has gone, even if a new one has its name and inode number. */
    if (mask & IN_IGNORED) {
        HOLD(&fs->lock);
        if (dir->attached)
            notifier_drop_name(fs, node_id(fs, at.dir), at.name);
        node_detach(fs, dir);
    }
    cache_expire_attributes(fs, node_id(fs, dir));
    if (view_path_open_node(&at, false) == 0)
        reconcile_permissions(fs, dir, &at.st);
}

void reconcile_change(Fs *fs, const HostChange *change)
{
    if (change->from_dir)
        pthread_rwlock_wrlock(&fs->names);
    else
        pthread_rwlock_rdlock(&fs->names);

    if (!change->name)
        follow_directory(fs, change->dir, change->mask);
    else if (change->from_dir)
        follow_rename(fs, change);
    else if (change->mask & (IN_MODIFY | IN_ATTRIB | IN_CLOSE_WRITE))
        follow_file(fs, change);
    else
        follow_name(fs, change);

    pthread_rwlock_unlock(&fs->names);
    node_put(fs, change->from_dir);
    node_put(fs, change->dir);
}

static void recheck(Fs *fs, Node *node)
{
    g_auto(ViewPath) at = VIEW_PATH_NONE;

    pthread_rwlock_rdlock(&fs->names);
    view_path_of_node(&at, fs, node);
    bool exists = view_path_stat(&at) == 0;
    node_put(fs, check_name(&at, exists));

    pthread_mutex_lock(&fs->lock);
    bool changed = exists && node->sent_stamp != stamp_hash(&at.st);
    pthread_mutex_unlock(&fs->lock);
    if (changed)
        expire_file(&at);
    if (S_ISDIR(node->type))
        expire_directory(fs, node);
    pthread_rwlock_unlock(&fs->names);
}

void reconcile_everything(Fs *fs)
{
    pthread_mutex_lock(&fs->lock);
    g_autoptr(GPtrArray) nodes = nodes_collect(fs, NULL);
    negative_cache_expire_all(fs);
    pthread_mutex_unlock(&fs->lock);

    for (guint i = 0; i < nodes->len; i++) {
        recheck(fs, nodes->pdata[i]);
        node_put(fs, nodes->pdata[i]);
    }
}

/* A reference to the node that the kernel has for the directory, or NULL. */
static Node *find_directory(Fs *fs, const char *path)
{
    g_auto(GStrv) names = g_strsplit(path + 1, "/", -1);
    Node *node = node_from_id(fs, FUSE_ROOT_ID);

    HOLD(&fs->lock);
    for (char **name = names; node && *name; name++)
        node = node_find(fs, node, *name);
    return node && S_ISDIR(node->type) ? node_ref(node) : NULL;
}

void reconcile_held(Fs *fs)
{
    g_autoptr(GPtrArray) paths = held_table_take_news(fs->config.held->table);

    for (guint i = 0; i < paths->len; i++) {
        g_autofree char *above = g_path_get_dirname(paths->pdata[i]);
        HostChange change = {.dir = find_directory(fs, above),
                             .name = strrchr(paths->pdata[i], '/') + 1,
                             .mask = IN_CREATE};

        if (change.dir)
            reconcile_change(fs, &change);
    }
}

void reconcile_permissions(Fs *fs, Node *node, const struct stat *st)
{
    if (!S_ISDIR(st->st_mode) || (st->st_mode & (S_IRUSR | S_IXUSR)) == (S_IRUSR | S_IXUSR))
        return;
    fuse_lowlevel_notify_inval_inode(fs->session, node_id(fs, node), 0, 0);
    if (st->st_mode & S_IXUSR)
        return;

    HOLD(&fs->lock);
    g_autoptr(GPtrArray) children = nodes_collect(fs, node);
    for (guint i = 0; i < children->len; i++) {
        Node *child = children->pdata[i];

        /* Not a directory, which may be a mount point or someone's current one. */
        if (!S_ISDIR(child->type))
            notifier_drop_name(fs, node_id(fs, node), child->name);
        node_unref(fs, child);
    }
    negative_cache_expire_all(fs);
}
