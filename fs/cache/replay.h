/*
 * inotify inside the view sees only operations made through it. So a notifier makes each of the
 * host's changes again, on the view, and ops/replayed.c recognises it and answers without acting.
 * Coherence does not depend on any of this: by then the caches have been expired.
 */
#pragma once

#include "fs/core/view_path.h"

typedef enum {
    REPLAY_CREATION,
    REPLAY_ARRIVAL, /* by rename, from `from` if that is known */
    REPLAY_REMOVAL,
    REPLAY_TOUCH,
} ReplayKind;

/* `old` is the node that the name had, or NULL; `mask` is inotify's. Hold Fs.names, not Fs.lock. */
void replay_queue(ReplayKind kind, const ViewPath *at, const ViewPath *from, Node *old,
                  uint32_t mask);

/* Whether the request comes from outside the sandbox while a replay is under way. */
bool replay_is_acting(fuse_req_t req);

/* Answer a replay's lookup, or its unlink, rmdir or rename. False leaves the request unanswered. */
bool replay_answer_lookup(fuse_req_t req, fuse_ino_t dir, const char *name);
bool replay_answer_removal(fuse_req_t req, fuse_ino_t dir, const char *name);
