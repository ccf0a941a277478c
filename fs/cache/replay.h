/*
 * inotify inside the view sees only operations made through it. So a courier makes each of the
 * host's changes again, on the view, and the handlers recognise it and answer without acting.
 * Coherence does not depend on any of this: by then the caches have been expired.
 */
#pragma once

#include "fs/core/path.h"

/* Queue a replay. `old` is the node that the name had, or NULL. Hold Fs.names but not Fs.lock. */
void replay_creation(const Place *place);
void replay_arrival(const Place *place, const Place *from, Node *old);
void replay_removal(const Place *place, Node *old, bool is_dir);
void replay_touch(const Place *place, uint32_t inotify_mask);

/*
 * Whether the request comes from outside the sandbox: from the courier, or from a program on the
 * host that has gone through /proc/PID/root. Such a request can read, but changes nothing.
 */
bool replay_sent(fuse_req_t req);

/* The same while a replay is under way. */
bool replay_is_acting(fuse_req_t req);

/* Answer a replay's lookup, or its unlink, rmdir or rename. False leaves the request unanswered. */
bool replay_answer_lookup(fuse_req_t req, fuse_ino_t dir, const char *name);
bool replay_answer_removal(fuse_req_t req, fuse_ino_t dir, const char *name);

/*
 * The kernel applies the size in the answer to a replay's SETATTR whatever it has learnt since. So
 * the handler notes the node, and an open or a lock waits, with Fs.lock held, until that is over.
 */
void replay_note_attributes(Fs *fs, const Node *node);
void replay_await_attributes(Fs *fs, const Node *node);
