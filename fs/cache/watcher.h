/* The inotify watch on the backing of each directory that the kernel knows. */
#pragma once

#include <sys/inotify.h>

#include "fs/core/view_path.h"

#define NAME_EVENTS (IN_CREATE | IN_DELETE | IN_MOVED_FROM | IN_MOVED_TO)
#define FILE_EVENTS (IN_MODIFY | IN_ATTRIB | IN_CLOSE_WRITE)

/* Needs Fs.lock. */
bool watcher_wants(const Fs *fs, const Node *node);

/* Watches the directory at `at`, if it can, and then takes its attributes again. */
void watcher_add(ViewPath *at, Node *node);

/* An event that a change through the view is about to cause, and that the kernel need not hear. */
typedef struct {
    const ViewPath *at;
    char *key; /* NULL when the directory is not watched */
} Expectation;

Expectation watcher_expect(const ViewPath *at, uint32_t mask);

/* Must follow, with the result of the change. */
void watcher_settle(Expectation *expectation, int result);

/* Whether the event was expected, which it then no longer is. Needs Fs.lock. */
bool watcher_take_expected(Fs *fs, const struct inotify_event *event);
