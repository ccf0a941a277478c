#include "fs/cache/prefetch.h"

#include <dirent.h>
#include <fcntl.h>
#include <sys/syscall.h>

#include "fs/core/lifetime.h"
#include "fs/core/notifier.h"

#define LOOKUPS_BEFORE_PREFETCH 2

/* Requests are served in turn, so it takes a thread to keep up with each of git's. */
#define MOST_THREADS 20

/* About a thousand names. */
#define MOST_BYTES 32768

static void list(Fs *fs, void *data)
{
    _Alignas(struct dirent64) char names[MOST_BYTES];
    int dir = notifier_open(fs, data, O_RDONLY);

    if (dir >= 0 && getdents64(dir, names, sizeof names) < (ssize_t)sizeof names / 2)
        getdents64(dir, names, sizeof names); /* the end, which completes the kernel's copy */
    /* Listing has expired the directory's attributes, which opendir() will want. */
    syscall(SYS_statx, dir, "", AT_EMPTY_PATH, STATX_BASIC_STATS, &(struct statx){0});
    notifier_close(dir);
    node_put(fs, data);
}

static bool queue_if_due(Fs *fs, Node *dir)
{
    HOLD(&fs->lock);
    /* The kernel knows what is in a directory that the run has made. */
    if (lifetime_in(dir) != LIFETIME_LONG || dir->has_pages || dir->own_stamp ||
        dir->found >= LOOKUPS_BEFORE_PREFETCH)
        return false;
    /* A sweep through the parent needs no further evidence here. */
    dir->found =
        dir->parent->found >= LOOKUPS_BEFORE_PREFETCH ? LOOKUPS_BEFORE_PREFETCH : dir->found + 1;
    return dir->found == LOOKUPS_BEFORE_PREFETCH &&
           notifier_send(fs->prefetch_notifier, list, dir) && node_ref(dir);
}

void prefetch_note_lookup(const ViewPath *at)
{
    Fs *fs = at->fs;

    if (fs->view_fd >= 0 && at->sight.cache == POLICY_CACHE_WATCHED && queue_if_due(fs, at->dir))
        notifier_reinforce(fs->prefetch_notifier, MOST_THREADS);
}
