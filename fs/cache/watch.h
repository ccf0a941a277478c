/* inotify watches on the backing of every directory that the kernel knows. */
#pragma once

#include <sys/inotify.h>

#include "fs/core/path.h"

Watcher *watcher_new(Fs *fs);

/* Without inotify there are no watches, and so only short lifetimes. */
void watcher_start(Watcher *watcher);
int watcher_fd(const Watcher *watcher);

/* These two need Fs.lock. */
bool watch_is_wanted(const Fs *fs, const Node *node);
void watch_drop(Fs *fs, Node *node);

/* Watches the directory at `place`, if it can, and then takes its attributes again. */
void watch_add(Place *place, Node *node);

/* An event that a change through the view is about to cause, and that the kernel need not hear. */
typedef struct {
    const Place *place;
    char *key; /* NULL when the directory is not watched */
} Expectation;

Expectation watch_expect(const Place *place, uint32_t mask);

/* Must follow, with the result of the change, which it returns. */
int watch_outcome(Expectation *expectation, int result);
