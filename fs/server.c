#include "fs/server.h"

#include <fcntl.h>
#include <linux/fuse.h>
#include <malloc.h>
#include <sys/ioctl.h>

#include "fs/cache/events.h"
#include "fs/cache/negative.h"
#include "fs/cache/pages.h"
#include "fs/core/notifier.h"
#include "fs/core/pool.h"
#include "fs/ops/locks.h"
#include "fs/ops/ops.h"
#include "fs/ops/session.h"
#include "fs/ops/waiter.h"
#include "fs/record/misses.h"

/* By default a steady stream of readers keeps a writer out for ever. */
static void init_fair_rwlock(pthread_rwlock_t *lock)
{
    pthread_rwlockattr_t attributes;

    pthread_rwlockattr_init(&attributes);
    pthread_rwlockattr_setkind_np(&attributes, PTHREAD_RWLOCK_PREFER_WRITER_NONRECURSIVE_NP);
    pthread_rwlock_init(lock, &attributes);
    pthread_rwlockattr_destroy(&attributes);
}

static Fs *fs_new(const FsConfig *config)
{
    Fs *fs = g_new0(Fs, 1);

    fs->config = *config;
    /* An exact server tells the kernel nothing that it did not ask for. */
    fs->view_fd = config->exact ? -1 : config->view_fd;
    fs->fill_limit = config->exact ? 0 : PAGES_FILL_LIMIT;
    fs->uid = geteuid();
    fs->gid = getegid();
    init_fair_rwlock(&fs->names);
    init_fair_rwlock(&fs->observing);
    thread_init_busy_mutex(&fs->lock);
    pthread_cond_init(&fs->handles_changed, NULL);
    fs->nodes = nodes_new();
    fs->no_file = handle_new_empty(fs);
    fs->pool = pool_new(fs);
    fs->name_notifier = notifier_new(fs);
    fs->page_notifier = notifier_new(fs);
    fs->prefetch_notifier = notifier_new(fs);
    fs->inotify = -1;
    fs->watches = g_hash_table_new(NULL, NULL);
    fs->expected_events = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    fs->negative_cache = negative_cache_new();
    fs->listings = listings_new();
    fs->locks = locks_new();
    fs->misses = misses_new();
    return fs;
}

static int start(Fs *fs)
{
    uint32_t device = fs->config.fuse_fd;
    struct stat workspace;
    int result;

    fs->root_fd = open("/", O_PATH | O_DIRECTORY | O_CLOEXEC);
    if (fs->root_fd < 0 || stat(fs->config.workspace, &workspace) < 0 ||
        ioctl(fs->config.spare_fd, FUSE_DEV_IOC_CLONE, &device) < 0)
        return -errno;
    fs->workspace_dev = workspace.st_dev;
    if ((result = waiter_setup()) < 0 || (result = session_start(fs)) < 0)
        return result;
    events_start(fs);
    result = notifier_start(fs->name_notifier);
    return result < 0 ? result : notifier_start(fs->page_notifier);
}

int fs_serve(const FsConfig *config)
{
    /* Only the main arena gives freed nodes back to the system. */
    mallopt(M_ARENA_MAX, 1);

    /* It lasts as long as the process, as its threads do. */
    Fs *fs = fs_new(config);
    int result = start(fs);

    if (result == 0)
        result = pool_run(fs->pool);
    misses_finish(fs);
    pthread_rwlock_wrlock(&fs->observing);
    return result;
}
