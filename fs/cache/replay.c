#include "fs/cache/replay.h"

#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/inotify.h>
#include <sys/syscall.h>

#include "fs/cache/cache.h"
#include "fs/core/handle.h"
#include "fs/core/notifier.h"
#include "policy/base/file.h"
#include "policy/base/open.h"

/* The source of a rename whose real source we did not see. */
#define UNSEEN_NAME POLICY_SCRATCH_PREFIX "moved"
#define PROBE_NAME POLICY_SCRATCH_PREFIX "probe"

typedef struct {
    Node *dir; /* a reference */
    char *name;
    bool staged; /* the kernel's entry is the one that we made up for the replay */
} End;

struct Replay {
    ReplayKind kind;
    End from, to;
    Node *old; /* what `to` was: a reference, or NULL */
    mode_t mode;
    uint32_t mask;
};

/* Set once a request of the notifier's has been seen to carry no pid. Until then it sends no other.
 */
static atomic_bool recognised;

bool replay_is_acting(fuse_req_t req)
{
    Fs *fs = fuse_req_userdata(req);

    if (!request_is_from_outside(req))
        return false;

    HOLD(&fs->lock);
    return fs->replay != NULL;
}

/* The notifier's side. */

static void set_times(Fs *fs, const Replay *replay, int dir, const struct timespec *times)
{
    utimensat(dir, replay->to.name, times, AT_SYMLINK_NOFOLLOW);
    node_set_touched(fs, NULL);
}

/* Also what is left to do when the kernel has come to know a new name by itself. */
static void touch(Fs *fs, Replay *replay, int dir, uint32_t mask)
{
    const struct timespec modified[] = {{.tv_nsec = UTIME_OMIT}, {.tv_nsec = UTIME_NOW}};

    pthread_mutex_lock(&fs->lock);
    replay->kind = REPLAY_TOUCH;
    pthread_mutex_unlock(&fs->lock);
    if (mask & IN_MODIFY)
        set_times(fs, replay, dir, modified);
    if (mask & IN_ATTRIB)
        set_times(fs, replay, dir, NULL);
    /* Not on a program, which could not be started for that moment. */
    if ((mask & IN_CLOSE_WRITE) && S_ISREG(replay->mode) && !(replay->mode & S_IXUSR))
        notifier_close(open_beneath(dir, replay->to.name, O_WRONLY | O_NONBLOCK, 0));
}

/* A name that the kernel knows to be absent would not be looked up, and so not be staged. */
static void expire_negative(Fs *fs, const End *end)
{
    pthread_mutex_lock(&fs->lock);
    bool live = node_find(fs, end->dir, end->name);
    pthread_mutex_unlock(&fs->lock);
    if (!live)
        notifier_expire_name_now(fs, node_id(fs, end->dir), end->name);
}

static int create(int dir, const char *name, mode_t mode)
{
    if (S_ISDIR(mode))
        return mkdirat(dir, name, 0);
    return S_ISLNK(mode) ? symlinkat(".", dir, name) : mknodat(dir, name, mode & S_IFMT, 0);
}

static void perform(Fs *fs, Replay *replay, int from, int dir)
{
    const char *name = replay->to.name;

    switch (replay->kind) {
    case REPLAY_CREATION:
        if (create(dir, name, replay->mode) < 0)
            touch(fs, replay, dir, IN_ATTRIB);
        break;
    case REPLAY_ARRIVAL:
        expire_negative(fs, &replay->from);
        if (renameat(from, replay->from.name, dir, name) < 0)
            touch(fs, replay, dir, IN_MODIFY);
        break;
    case REPLAY_REMOVAL:
        expire_negative(fs, &replay->to);
        syscall(SYS_unlinkat, dir, name, S_ISDIR(replay->mode) ? AT_REMOVEDIR : 0);
        break;
    case REPLAY_TOUCH:
        touch(fs, replay, dir, replay->mask);
        break;
    }
}

static void replay_free(Fs *fs, Replay *replay)
{
    Node *held[] = {replay->old, replay->from.dir, replay->to.dir};

    HOLD(&fs->lock);
    for (size_t i = 0; i < G_N_ELEMENTS(held); i++)
        if (held[i])
            node_unref(fs, held[i]);
    g_free(replay->from.name);
    g_free(replay->to.name);
    g_free(replay);
}

static void set_current(Fs *fs, Replay *replay)
{
    HOLD(&fs->lock);
    fs->replay = replay;
    fs->touched = NULL;
    pthread_cond_broadcast(&fs->handles_changed);
}

static void run(Fs *fs, void *data)
{
    Replay *replay = data;

    if (!recognised)
        notifier_close(open_beneath(fs->config.view_fd, PROBE_NAME, O_PATH, 0));
    if (recognised) {
        int from = replay->from.dir ? notifier_open(fs, replay->from.dir, O_PATH) : -1;
        int dir = notifier_open(fs, replay->to.dir, O_PATH);

        set_current(fs, replay);
        if (dir >= 0)
            perform(fs, replay, from, dir);
        set_current(fs, NULL);
        notifier_close(from);
        notifier_close(dir);
    }
    replay_free(fs, replay);
}

void replay_queue(ReplayKind kind, const ViewPath *at, const ViewPath *from, Node *old,
                  uint32_t mask)
{
    Fs *fs = at->fs;

    /* Nothing that is hidden, and none of git's metadata, which is busy and not cached. */
    if (fs->view_fd < 0 || at->sight.access == POLICY_HIDDEN ||
        at->sight.cache != POLICY_CACHE_WATCHED)
        return;
    if (from && from->sight.access == POLICY_HIDDEN)
        from = NULL;

    Replay *replay = g_new(Replay, 1);
    mode_t gone = mask & IN_ISDIR ? S_IFDIR : S_IFREG;
    *replay = (Replay){kind, .old = old, .mode = kind == REPLAY_REMOVAL ? gone : at->st.st_mode,
                       .mask = mask};
    pthread_mutex_lock(&fs->lock);
    replay->to = (End){.dir = node_ref(at->dir), .name = g_strdup(at->name)};
    if (replay->kind == REPLAY_ARRIVAL)
        replay->from = (End){.dir = node_ref(from ? from->dir : at->dir),
                             .name = g_strdup(from ? from->name : UNSEEN_NAME)};
    if (replay->old && S_ISDIR(replay->old->type) == S_ISDIR(replay->mode))
        node_ref(replay->old);
    else
        replay->old = NULL;
    pthread_mutex_unlock(&fs->lock);
    if (!notifier_send(fs->name_notifier, run, replay))
        replay_free(fs, replay);
}

/* The handlers' side. */

static bool is_end(const Fs *fs, const End *end, fuse_ino_t dir, const char *name)
{
    return end->dir && node_id(fs, end->dir) == dir && strcmp(end->name, name) == 0;
}

/* The file that has arrived, under the name that it is about to leave. */
static int stage_source(Fs *fs, Node *dir, const char *name, struct fuse_entry_param *entry)
{
    g_auto(ViewPath) at = VIEW_PATH_NONE;

    pthread_rwlock_rdlock(&fs->names);
    view_path_of_name(&at, fs, dir, name);
    int result = view_path_stat(&at);
    if (result == 0)
        cache_enter(&at, entry);
    pthread_rwlock_unlock(&fs->names);
    entry->entry_timeout = 0;
    return result;
}

/* The file that has gone. If it is still open its size must be right, or mappings would break. */
static void stage_old(Fs *fs, Node *old, struct fuse_entry_param *entry)
{
    g_auto(Fd) fd = handle_borrow(fs, old, false);

    if (fd < 0 || fstat(fd, &entry->attr) < 0)
        entry->attr = (struct stat){.st_mode = old->type | 0700};
    entry->ino = node_id(fs, old);
    entry->attr.st_nlink = 1;
    entry->attr.st_uid = fs->uid;
    entry->attr.st_gid = fs->gid;
}

/*
 * Decides what a name stands for during the replay: 1 with references in *old or *arrived, -ENOENT,
 * or 0 for the truth. Another answer than the truth drops a live directory's entry, and with that
 * whatever is mounted on it, so those get the truth.
 */
static int choose_stage(Fs *fs, fuse_ino_t dir, const char *name, Node **old, End *arrived)
{
    HOLD(&fs->lock);
    Replay *replay = fs->replay;
    if (!replay || replay->kind == REPLAY_TOUCH)
        return 0;

    const Node *live = node_find(fs, node_from_id(fs, dir), name);
    if (live && S_ISDIR(live->type) && !(replay->from.staged && S_ISDIR(replay->mode)))
        return 0;
    if (is_end(fs, &replay->from, dir, name)) {
        replay->from.staged = true;
        *arrived = (End){.dir = node_ref(replay->to.dir), .name = g_strdup(replay->to.name)};
        return 1;
    }
    if (!is_end(fs, &replay->to, dir, name))
        return 0;
    replay->to.staged = true;
    if (!replay->old && replay->kind == REPLAY_REMOVAL)
        replay->old = node_ref(node_add_detached(fs, replay->to.dir, name,
                                                 &(struct stat){.st_mode = replay->mode}, false));
    if (!replay->old)
        return -ENOENT;
    *old = replay->old;
    replay->old->lookups++;
    return 1;
}

bool replay_answer_lookup(fuse_req_t req, fuse_ino_t dir, const char *name)
{
    Fs *fs = fuse_req_userdata(req);
    struct fuse_entry_param entry = {0};
    Node *old = NULL;
    End arrived = {0};

    if (!request_is_from_outside(req))
        return false;
    if (strcmp(name, PROBE_NAME) == 0)
        recognised = true;

    int result = choose_stage(fs, dir, name, &old, &arrived);
    if (result == 0)
        return false;
    if (old)
        stage_old(fs, old, &entry);
    if (arrived.dir) {
        result = stage_source(fs, arrived.dir, arrived.name, &entry);
        g_free(arrived.name);
        HOLD(&fs->lock);
        node_unref(fs, arrived.dir);
    }
    if (result < 0)
        fuse_reply_err(req, -result);
    else
        fuse_reply_entry(req, &entry);
    return true;
}

/*
 * The kernel marks what it removes as dead, so it must have our stand-ins in hand and no live file.
 * Nor should a watcher hear of a removal after the sandbox itself has made the name again.
 */
static bool may_remove(Fs *fs, fuse_ino_t dir, const char *name)
{
    HOLD(&fs->lock);
    const Replay *replay = fs->replay;
    if (!replay || !is_end(fs, &replay->to, dir, name) || !replay->to.staged)
        return false;

    const Node *live = node_find(fs, replay->to.dir, name);
    return replay->kind == REPLAY_ARRIVAL ? replay->from.staged : !live || !live->own_stamp;
}

bool replay_answer_removal(fuse_req_t req, fuse_ino_t dir, const char *name)
{
    if (!request_is_from_outside(req))
        return false;
    fuse_reply_err(req, may_remove(fuse_req_userdata(req), dir, name) ? 0 : EBUSY);
    return true;
}
