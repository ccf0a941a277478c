/*
 * Threads for the calls into the kernel that can wait for one of our own replies: invalidations,
 * and operations on the view itself.
 *
 * Such a wait cannot be killed. Were the server to die while a waiting thread kept the workers'
 * /dev/fuse open, the reply would never come and neither side could ever exit. So a notifier has a
 * descriptor table of its own, with a clone of the device. Requests that the workers had taken then
 * fail when those die. The ones still queued are for whoever else holds the clone to answer.
 */
#pragma once

#include "fs/core/fs.h"

typedef void (*Task)(Fs *fs, void *data);

Notifier *notifier_new(Fs *fs);
/* Gives it a thread, or one more. */
int notifier_start(Notifier *notifier);

/* The same, unless one is free or it has `most`. */
void notifier_reinforce(Notifier *notifier, unsigned most);

/* Takes no further job. Returns whether it is idle, so that the process can safely exit. */
bool notifier_stop(Notifier *notifier);

/* Queues a task that runs when no invalidation is waiting. False if too many are queued. */
bool notifier_send(Notifier *notifier, Task task, void *data);

/* Queue invalidations, which are carried out in order. They may be called with Fs.lock held. */
void notifier_expire_name(Fs *fs, fuse_ino_t dir, const char *name);
void notifier_expire_listing(Fs *fs, fuse_ino_t dir);
void notifier_expire_link(Fs *fs, fuse_ino_t symlink);

/*
 * The same for a name that the kernel has under the wrong node. Expiry would not do: a lookup that
 * is under way can renew it. But a drop takes whatever has the name by then, with the mounts on it,
 * and getcwd() fails in it. Before Linux 6.2 every expiry is a drop.
 */
void notifier_drop_name(Fs *fs, fuse_ino_t dir, const char *name);

/*
 * Has the page notifier run a task, and waits for that. Hold neither Fs.names nor Fs.lock: it may
 * need other requests to be served first.
 */
void notifier_await(Fs *fs, Task task, void *data);

/* For a task: expires a name and waits for that. */
void notifier_expire_name_now(Fs *fs, fuse_ino_t dir, const char *name);

/* For a task: opens a directory in the view, following no symlink; and closes any descriptor. */
int notifier_open(Fs *fs, const Node *dir, int flags);
void notifier_close(int fd);
