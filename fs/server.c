#include "fs/server.h"

#include <linux/fuse.h>
#include <malloc.h>
#include <sys/ioctl.h>

#include "fs/cache/events.h"
#include "fs/cache/pages.h"
#include "fs/cache/warm.h"
#include "fs/cache/widening.h"
#include "fs/core/notifier.h"
#include "fs/core/pool.h"
#include "fs/direct.h"
#include "fs/ops/locks.h"
#include "fs/ops/ops.h"
#include "fs/ops/session.h"
#include "fs/ops/waiter.h"
#include "fs/record/misses.h"
#include "fs/save.h"
#include "fs/state.h"

static Fs *fs_new(const FsConfig *config)
{
    Fs *fs = state_new(config);

    /* An exact server tells the kernel nothing that it did not ask for. */
    fs->view_fd = config->exact ? -1 : config->view_fd;
    fs->fill_limit = config->exact ? 0 : PAGES_FILL_LIMIT;
    fs->no_file = handle_new_empty(fs);
    fs->pool = pool_new(fs);
    fs->page_notifier = notifier_new(fs);
    fs->prefetch_notifier = notifier_new(fs);
    fs->watches = g_hash_table_new(NULL, NULL);
    fs->expected_events = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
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

    if (fs->root_fd < 0)
        return fs->root_fd;
    if (stat(fs->config.workspace, &workspace) < 0 ||
        ioctl(fs->config.spare_fd, FUSE_DEV_IOC_CLONE, &device) < 0)
        return -errno;
    fs->workspace_dev = workspace.st_dev;
    if ((result = waiter_setup()) < 0 || (result = session_start(fs)) < 0)
        return result;
    events_start(fs);
    if ((result = notifier_start(fs->name_notifier)) < 0 ||
        (result = notifier_start(fs->page_notifier)) < 0)
        return result;
    TRY(save_start(fs));
    return widening_start(fs);
}

/* A git that is killed with the run leaves its locks. Saving has ended by now. */
static void remove_leftovers(const FsConfig *config)
{
    g_auto(GStrv) paths = policy_leftovers(config->policy);
    FsConfig unsaved = *config;

    unsaved.saver = NULL;
    Direct *direct = *paths ? direct_new(&unsaved) : NULL;

    for (char **path = paths; *path; path++)
        direct_remove(direct, *path);
    g_clear_pointer(&direct, direct_free);
}

int fs_serve(const FsConfig *config)
{
    /* Only the main arena gives freed nodes back to the system. */
    mallopt(M_ARENA_MAX, 1);

    Fs *fs = fs_new(config);
    int result = start(fs);

    if (result == 0)
        result = pool_run(fs->pool, warm_resume);
    misses_finish(fs);
    save_finish(fs);
    pthread_rwlock_wrlock(&fs->observing);
    remove_leftovers(config);
    return result;
}
