/*
 * Threads for the calls into the kernel that can wait for one of our own replies: invalidations,
 * and operations on the view itself.
 *
 * Such a wait cannot be killed. Were the server to die while a waiting thread kept the workers'
 * /dev/fuse open, the reply would never come and neither side could ever exit. So a courier has a
 * descriptor table of its own, with a clone of the device. Requests that the workers had taken then
 * fail when those die. The ones still queued are for whoever else holds the clone to answer.
 */
#pragma once

#include "fs/core/fs.h"

typedef void (*Errand)(Fs *fs, void *data);

Courier *courier_new(Fs *fs);
/* Gives it a thread, or one more. */
int courier_start(Courier *courier);

/* The same, unless one is free or it has `most`. */
void courier_reinforce(Courier *courier, unsigned most);

/* Takes no further job. Returns whether it is idle, so that the process can safely exit. */
bool courier_stop(Courier *courier);

/* Queues an errand that runs when no invalidation is waiting. False if too many are queued. */
bool courier_send(Courier *courier, Errand errand, void *data);

/* Queue invalidations, which are carried out in order. They may be called with Fs.lock held. */
void courier_expire_name(Fs *fs, fuse_ino_t dir, const char *name);
void courier_expire_listing(Fs *fs, fuse_ino_t dir);
void courier_expire_link(Fs *fs, fuse_ino_t symlink);

/*
 * Has the page courier run an errand, and waits for that. Hold neither Fs.names nor Fs.lock: it may
 * need other requests to be served first.
 */
void courier_await(Fs *fs, Errand errand, void *data);

/* For an errand: opens a directory in the view, following no symlink; and closes any descriptor. */
int courier_open(Fs *fs, const Node *dir, int flags);
void courier_close(int fd);
