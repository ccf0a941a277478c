#include "fs/cache/watch.h"

#include <fcntl.h>
#include <poll.h>
#include <string.h>

#include "fs/cache/reconcile.h"
#include "fs/core/notifier.h"
#include "policy/base/file.h"
#include "policy/base/open.h"

#define NAME_EVENTS (IN_CREATE | IN_DELETE | IN_MOVED_FROM | IN_MOVED_TO)
#define FILE_EVENTS (IN_MODIFY | IN_ATTRIB | IN_CLOSE_WRITE)

/* Events gather for this long, so that a burst costs one wake-up and a rename arrives whole. */
#define GATHER_MICROSECONDS 1000
/* While they keep coming; most are then the echo of the view's own changes. */
#define BUSY_GATHER_MICROSECONDS 5000
#define BATCH_BYTES ((size_t)256 * 1024)

struct Watcher {
    Fs *fs;
    Fd inotify;
    GHashTable *nodes;    /* watch to Node */
    GHashTable *expected; /* key to count */
};

Watcher *watcher_new(Fs *fs)
{
    Watcher *watcher = g_new(Watcher, 1);

    *watcher = (Watcher){
        .fs = fs,
        .inotify = -1,
        .nodes = g_hash_table_new(NULL, NULL),
        .expected = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL),
    };
    return watcher;
}

bool watch_is_wanted(const Fs *fs, const Node *node)
{
    return S_ISDIR(node->type) && node->dev != 0 && !node->watch && fs->watcher->inotify >= 0 &&
           g_hash_table_size(fs->watcher->nodes) < fs->config.watches;
}

void watch_drop(Fs *fs, Node *node)
{
    if (!node->watch)
        return;
    g_hash_table_remove(fs->watcher->nodes, GINT_TO_POINTER(node->watch));
    inotify_rm_watch(fs->watcher->inotify, node->watch);
    node->watch = 0;
}

void watch_add(Place *place, Node *node)
{
    Fs *fs = place->fs;
    Watcher *watcher = fs->watcher;
    g_auto(Fd) dir = place_reach(place);
    struct stat st;

    if (dir < 0 || fstat(dir, &st) < 0)
        return;

    /* Under the lock, or an event could arrive before its watch is known. It needs no disk. */
    pthread_mutex_lock(&fs->lock);
    int watch = -1;
    if (node->attached && node_is(node, &st))
        watch = inotify_add_watch(watcher->inotify, fd_path(dir).text,
                                  NAME_EVENTS | FILE_EVENTS | IN_EXCL_UNLINK | IN_MASK_CREATE);
    if (watch > 0) {
        node->watch = watch;
        g_hash_table_insert(watcher->nodes, GINT_TO_POINTER(watch), node);
    }
    pthread_mutex_unlock(&fs->lock);
    if (watch > 0 && fstat(dir, &st) == 0)
        place->st = st;
}

static char *event_key(int watch, uint32_t mask, const char *name)
{
    /* Seven bits of the watch to a byte, so that none is zero. */
    char prefix[7] = {(char)('a' + g_bit_nth_lsf(mask & NAME_EVENTS, -1))};

    for (int i = 0; i < 5; i++)
        prefix[i + 1] = (char)(0x80 | watch >> 7 * i);
    return g_strconcat(prefix, name, NULL);
}

/* Adds to a count that does not go below zero. Returns whether it could. Needs Fs.lock. */
static bool count_expected(Watcher *watcher, const char *key, int change)
{
    int count = GPOINTER_TO_INT(g_hash_table_lookup(watcher->expected, key)) + change;

    if (count > 0)
        g_hash_table_insert(watcher->expected, g_strdup(key), GINT_TO_POINTER(count));
    else if (count == 0)
        g_hash_table_remove(watcher->expected, key);
    return count >= 0;
}

Expectation watch_expect(const Place *place, uint32_t mask)
{
    Expectation expectation = {.place = place};

    HOLD(&place->fs->lock);
    if (place->dir->watch && !place->astray) {
        expectation.key = event_key(place->dir->watch, mask, place->name);
        count_expected(place->fs->watcher, expectation.key, 1);
    }
    return expectation;
}

int watch_outcome(Expectation *expectation, int result)
{
    g_autofree char *key = g_steal_pointer(&expectation->key);
    const Place *place = expectation->place;

    if (!key || result >= 0)
        return result;

    HOLD(&place->fs->lock);
    /* The host did the same thing first, and its event was taken for ours. */
    if (!count_expected(place->fs->watcher, key, -1)) {
        courier_expire_name(place->fs, node_id(place->fs, place->dir), place->name);
        courier_expire_listing(place->fs, node_id(place->fs, place->dir));
    }
    return result;
}

static Change *last_change(GArray *changes)
{
    return changes->len ? &g_array_index(changes, Change, changes->len - 1) : NULL;
}

/* Turns an event into a change, or folds it into the one before. Needs Fs.lock. */
static void note(Watcher *watcher, const struct inotify_event *event, GArray *changes)
{
    Node *dir = g_hash_table_lookup(watcher->nodes, GINT_TO_POINTER(event->wd));
    const char *name = event->len ? event->name : NULL;
    Change *last = last_change(changes);

    if (name && (event->mask & NAME_EVENTS)) {
        g_autofree char *key = event_key(event->wd, event->mask, name);

        if (count_expected(watcher, key, -1))
            return;
    }
    if (!dir)
        return;
    if (event->mask & IN_IGNORED) {
        g_hash_table_remove(watcher->nodes, GINT_TO_POINTER(dir->watch));
        dir->watch = 0;
    }
    if (last && (event->mask & IN_MOVED_TO) && (last->mask & IN_MOVED_FROM) &&
        last->cookie == event->cookie) {
        *last = (Change){node_ref(dir), name, event->mask, 0, last->dir, last->name};
    } else if (last && (event->mask & FILE_EVENTS) && (last->mask & FILE_EVENTS) &&
               last->dir == dir && g_strcmp0(last->name, name) == 0) {
        last->mask |= event->mask;
    } else {
        Change change = {node_ref(dir), name, event->mask, event->cookie, NULL, NULL};

        g_array_append_val(changes, change);
    }
}

static void digest(Watcher *watcher, const char *events, size_t length)
{
    Fs *fs = watcher->fs;
    g_autoptr(GArray) changes = g_array_new(FALSE, FALSE, sizeof(Change));
    bool overflowed = false;

    for (size_t at = 0; at < length;) {
        const struct inotify_event *event = (const struct inotify_event *)&events[at];

        HOLD(&fs->lock);
        at += sizeof *event + event->len;
        note(watcher, event, changes);
        if (event->mask & IN_Q_OVERFLOW) {
            g_hash_table_remove_all(watcher->expected);
            overflowed = true;
        }
    }
    for (guint i = 0; i < changes->len; i++)
        reconcile_change(fs, &g_array_index(changes, Change, i));
    if (overflowed)
        reconcile_everything(fs);
}

static void *run(void *data)
{
    Watcher *watcher = data;
    struct pollfd ready = {.fd = watcher->inotify, .events = POLLIN};
    g_autofree char *events = g_malloc(BATCH_BYTES);
    ssize_t length = 0;

    while (length >= 0 || errno == EAGAIN) {
        if (length < (ssize_t)BATCH_BYTES / 2) {
            recent_drop();
            bool busy = length > 0 && poll(&ready, 1, 0) > 0;
            poll(&ready, 1, -1);
            g_usleep(busy ? BUSY_GATHER_MICROSECONDS : GATHER_MICROSECONDS);
        }
        length = read(watcher->inotify, events, BATCH_BYTES);
        if (length > 0)
            digest(watcher, events, length);
    }
    /* Going on would serve stale data. */
    g_error("cannot read inotify events: %s", g_strerror(errno));
    return NULL;
}

void watcher_start(Watcher *watcher)
{
    if (watcher->fs->config.watches == 0)
        return;
    watcher->inotify = inotify_init1(IN_CLOEXEC | IN_NONBLOCK);
    if (watcher->inotify >= 0 && thread_start(run, watcher) < 0)
        fd_clear(&watcher->inotify);
}

int watcher_fd(const Watcher *watcher)
{
    return watcher->inotify;
}
