#include "fs/cache/events.h"

#include <poll.h>

#include "fs/cache/cache.h"
#include "fs/cache/reconcile.h"
#include "fs/cache/watcher.h"
#include "fs/core/lifetime.h"
#include "policy/base/open.h"

/* Events gather for this long, so that a burst costs one wake-up and a rename arrives whole. */
#define GATHER_MICROSECONDS 1000
/* While they keep coming; most are then the echo of the view's own changes. */
#define BUSY_GATHER_MICROSECONDS 5000
#define BUSY_GAP_MILLISECONDS 1
#define BATCH_BYTES ((size_t)256 * 1024)

static HostChange *last_change(GArray *changes)
{
    return changes->len ? &g_array_index(changes, HostChange, changes->len - 1) : NULL;
}

/* Turns an event into a change, or folds it into the one before. Needs Fs.lock. */
static void note(Fs *fs, const struct inotify_event *event, GArray *changes)
{
    Node *dir = g_hash_table_lookup(fs->watches, GINT_TO_POINTER(event->wd));
    const char *name = event->len ? event->name : NULL;
    HostChange *last = last_change(changes);

    if (watcher_take_expected(fs, event) || !dir)
        return;
    if (event->mask & IN_IGNORED) {
        g_hash_table_remove(fs->watches, GINT_TO_POINTER(dir->watch));
        dir->watch = 0;
    }
    if (last && (event->mask & IN_MOVED_TO) && (last->mask & IN_MOVED_FROM) &&
        last->cookie == event->cookie) {
        *last = (HostChange){node_ref(dir), name, event->mask, 0, last->dir, last->name};
    } else if (last && (event->mask & FILE_EVENTS) && (last->mask & FILE_EVENTS) &&
               last->dir == dir && g_strcmp0(last->name, name) == 0) {
        last->mask |= event->mask;
    } else {
        HostChange change = {node_ref(dir), name, event->mask, event->cookie, NULL, NULL};

        g_array_append_val(changes, change);
    }
}

static void digest(Fs *fs, const char *events, size_t length)
{
    g_autoptr(GArray) changes = g_array_new(FALSE, FALSE, sizeof(HostChange));
    bool overflowed = false, held_changed = false;

    for (size_t done = 0; done < length;) {
        const struct inotify_event *event = (const struct inotify_event *)&events[done];

        HOLD(&fs->lock);
        done += sizeof *event + event->len;
        note(fs, event, changes);
        held_changed |= event->wd == fs->held_watch;
        if (event->mask & IN_Q_OVERFLOW) {
            g_hash_table_remove_all(fs->expected_events);
            overflowed = true;
        }
    }
    for (guint i = 0; i < changes->len; i++)
        reconcile_change(fs, &g_array_index(changes, HostChange, i));
    if (fs->config.held && (held_changed || overflowed))
        reconcile_held(fs);
    if (overflowed)
        reconcile_everything(fs);
}

static void *run(void *data)
{
    Fs *fs = data;
    struct pollfd ready = {.fd = fs->inotify, .events = POLLIN};
    g_autofree char *events = g_malloc(BATCH_BYTES);
    ssize_t length = 0;

    while (length >= 0 || errno == EAGAIN) {
        if (length < (ssize_t)BATCH_BYTES / 2) {
            last_dir_drop();
            bool busy = length > 0 && poll(&ready, 1, BUSY_GAP_MILLISECONDS) > 0;
            poll(&ready, 1, -1);
            g_usleep(busy ? BUSY_GATHER_MICROSECONDS : GATHER_MICROSECONDS);
        }
        length = read(fs->inotify, events, BATCH_BYTES);
        if (length > 0)
            digest(fs, events, length);
    }
    /* Going on would serve stale data. */
    g_error("cannot read inotify events: %s", g_strerror(errno));
    return NULL;
}

static void *poll_held(void *fs)
{
    for (;;) {
        reconcile_held(fs);
        g_usleep((gulong)(LIFETIME_SHORT * G_USEC_PER_SEC));
    }
    return NULL;
}

/* Another machine's changes to the table raise no event. */
static void watch_held(Fs *fs)
{
    int dir = fs->config.held->dir;

    if (fs->inotify >= 0 && cache_is_local(dir))
        fs->held_watch = inotify_add_watch(fs->inotify, fd_path(dir).text, IN_MODIFY | IN_MOVED_TO);
    if (fs->held_watch > 0)
        g_ptr_array_unref(held_table_take_news(fs->config.held->table));
    else
        thread_start(poll_held, fs);
}

void events_start(Fs *fs)
{
    if (fs->config.watches > 0)
        fs->inotify = inotify_init1(IN_CLOEXEC | IN_NONBLOCK);
    if (fs->config.held)
        watch_held(fs);
    if (fs->inotify >= 0 && thread_start(run, fs) < 0)
        fd_clear(&fs->inotify);
}
