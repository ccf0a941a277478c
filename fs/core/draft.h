/*
 * A file whose content counts, such as git's config or index, is never written where the host can
 * see it. Whoever opens it for writing gets a draft in the server's memory, and the view shows the
 * draft in place of the file's content. The host keeps the old file, or an empty one if it is new,
 * until fs/publish.h has validated the draft. None of this needs Fs.lock held.
 */
#pragma once

#include "fs/core/node.h"

struct Draft {
    Fd fd;
    bool awaits_rename; /* it is a lock, which closing does not publish */
    bool is_config;
    pid_t maker;  /* the thread that began it */
    GBytes *base; /* of a config: the text that the writer started from; under Fs.names */

    atomic_uint writers; /* handles */
    atomic_bool changed; /* since it was begun or published */
    atomic_bool written; /* the same, but O_TRUNC does not count: a shell closes right after it */
};

/* `content` may be NULL. */
int draft_new(GBytes *content, Draft **draft);
void draft_unref(Draft *draft);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Draft, draft_unref)

/* A reference to the node's draft, or NULL. */
Draft *draft_of(Fs *fs, const Node *node);

/* The same for the name in `dir`, if that is still the file `st`. */
Draft *draft_at(Fs *fs, const Node *dir, const char *name, const struct stat *st);

/* Gives the node this draft, unless it has one. Returns a reference to the one that it has. */
Draft *draft_attach(Fs *fs, Node *node, Draft *draft);

/* The view shows the file again. Handles keep the draft. */
void draft_detach(Fs *fs, const Draft *draft);

/* Gives `st` the draft's size and times. */
void draft_describe(const Draft *draft, struct stat *st);
