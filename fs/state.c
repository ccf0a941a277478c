#include "fs/state.h"

#include <fcntl.h>

#include "fs/cache/negative.h"
#include "fs/core/node.h"
#include "fs/core/notifier.h"
#include "fs/hard_links.h"
#include "fs/pid_file.h"
#include "policy/base/open.h"

/* By default a steady stream of readers keeps a writer out for ever. */
static void init_fair_rwlock(pthread_rwlock_t *lock)
{
    pthread_rwlockattr_t attributes;

    pthread_rwlockattr_init(&attributes);
    pthread_rwlockattr_setkind_np(&attributes, PTHREAD_RWLOCK_PREFER_WRITER_NONRECURSIVE_NP);
    pthread_rwlock_init(lock, &attributes);
    pthread_rwlockattr_destroy(&attributes);
}

Fs *state_new(const FsConfig *config)
{
    static GSList *all;
    Fs *fs = g_new0(Fs, 1);

    all = g_slist_prepend(all, fs);
    fs->config = *config;
    fs->root_fd = open_real("/", O_PATH | O_DIRECTORY);
    fs->uid = geteuid();
    fs->gid = getegid();
    fs->view_fd = fs->inotify = -1;
    init_fair_rwlock(&fs->names);
    init_fair_rwlock(&fs->observing);
    thread_init_busy_mutex(&fs->lock);
    pthread_cond_init(&fs->handles_changed, NULL);
    fs->nodes = nodes_new();
    fs->name_notifier = notifier_new(fs);
    fs->drafts = g_hash_table_new(NULL, NULL);
    fs->negative_cache = negative_cache_new();
    fs->hard_links = hard_links_new();
    fs->pid_files = pid_files_new();
    return fs;
}
