#include "fs/cache/watcher.h"

#include <fcntl.h>
#include <string.h>

#include "fs/core/notifier.h"
#include "policy/base/open.h"

bool watcher_wants(const Fs *fs, const Node *node)
{
    return S_ISDIR(node->type) && node->dev != 0 && !node->watch && fs->inotify >= 0 &&
           g_hash_table_size(fs->watches) < fs->config.watches;
}

void watcher_add(ViewPath *at, Node *node)
{
    Fs *fs = at->fs;
    g_auto(Fd) dir = view_path_reach(at);
    struct stat st;

    if (dir < 0 || fstat(dir, &st) < 0)
        return;

    /* Under the lock, or an event could arrive before its watch is known. It needs no disk. */
    pthread_mutex_lock(&fs->lock);
    int watch = -1;
    if (node->attached && node_is(node, &st))
        watch = inotify_add_watch(fs->inotify, fd_path(dir).text,
                                  NAME_EVENTS | FILE_EVENTS | IN_EXCL_UNLINK | IN_MASK_CREATE);
    if (watch > 0) {
        node->watch = watch;
        g_hash_table_insert(fs->watches, GINT_TO_POINTER(watch), node);
    }
    pthread_mutex_unlock(&fs->lock);
    if (watch > 0 && fstat(dir, &st) == 0)
        at->st = st;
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
static bool count_expected(Fs *fs, const char *key, int change)
{
    int count = GPOINTER_TO_INT(g_hash_table_lookup(fs->expected_events, key)) + change;

    if (count > 0)
        g_hash_table_insert(fs->expected_events, g_strdup(key), GINT_TO_POINTER(count));
    else if (count == 0)
        g_hash_table_remove(fs->expected_events, key);
    return count >= 0;
}

Expectation watcher_expect(const ViewPath *at, uint32_t mask)
{
    Expectation expectation = {.at = at};

    HOLD(&at->fs->lock);
    if (at->dir->watch && !at->replaced) {
        expectation.key = event_key(at->dir->watch, mask, at->name);
        count_expected(at->fs, expectation.key, 1);
    }
    return expectation;
}

void watcher_settle(Expectation *expectation, int result)
{
    g_autofree char *key = g_steal_pointer(&expectation->key);
    const ViewPath *at = expectation->at;

    if (!key || result >= 0)
        return;

    HOLD(&at->fs->lock);
    if (count_expected(at->fs, key, -1))
        return;

    /* The host did the same thing first, and its event was taken for ours. */
    fuse_ino_t dir = node_id(at->fs, at->dir);
    if (node_find(at->fs, at->dir, at->name))
        notifier_drop_name(at->fs, dir, at->name);
    else
        notifier_expire_name(at->fs, dir, at->name);
    notifier_expire_listing(at->fs, dir);
}

bool watcher_take_expected(Fs *fs, const struct inotify_event *event)
{
    if (!event->len || !(event->mask & NAME_EVENTS))
        return false;

    g_autofree char *key = event_key(event->wd, event->mask, event->name);
    return count_expected(fs, key, -1);
}
