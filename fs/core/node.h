/*
 * The files that the kernel knows, each as a parent and a name. A node holds no descriptor, and
 * belongs to one name: hard links can have different rules, and a replaced file is a new node.
 * Unless it says otherwise, a function here needs Fs.lock.
 */
#pragma once

#include "fs/core/fs.h"
#include "policy/base/stamp.h"

/* Matches no file, as 0 does. It marks the listing of a directory that has taken the path. */
#define STAMP_FOREIGN 2

struct Node {
    Node *parent; /* NULL for the root */
    char *name;
    Node *next_alias, *previous_alias; /* a ring of the nodes with this dev and ino */
    Handle *handles;
    dev_t dev; /* 0 for what the view makes up */
    ino_t ino;
    uint64_t lookups;       /* the kernel's references */
    StampHash sent_stamp;   /* of the attributes that the kernel was given last */
    StampHash pages_stamp;  /* of the content, or listing, in the kernel's page cache */
    StampHash own_stamp;    /* after the last change made through the view */
    off_t size;             /* the kernel's, or more */
    uint32_t refs;          /* ours: children, handles, queued work */
    int watch;              /* a directory's inotify watch, or 0 */
    uint16_t type;          /* S_IFMT bits; constant, so readable without the lock */
    uint16_t missed_events; /* counts events on files of this directory that had no node */
    uint16_t changing;      /* changes under way through the view */
    bool remote;            /* other machines can change it; constant */
    bool attached;          /* still what its name leads to, as far as we know */
    bool removed : 1;       /* deleted through the view */
    bool synced : 1;        /* a program has called fsync on it */
    atomic_bool lives_on;   /* it is held, so the host's file outlasts its removal */
    atomic_bool left_links; /* its file had other names when it was removed */
    uint8_t found;          /* lookups in a directory, up to its prefetch */
    bool size_unsure;       /* the kernel may have been told another file's size for it */
    bool shrunk;   /* the kernel was told a smaller size than before, and may have discarded it */
    bool uncached; /* a file whose name the kernel looks up at every use */
    bool has_pages;
    bool filling; /* its pages are being pushed to the kernel */
};

static inline bool is_same_file(const struct stat *one, const struct stat *other)
{
    return one->st_dev == other->st_dev && one->st_ino == other->st_ino;
}

Nodes *nodes_new(void);

/* These two need no lock. The kernel keeps a node alive while it has a request about it. */
Node *node_from_id(const Fs *fs, fuse_ino_t id);
fuse_ino_t node_id(const Fs *fs, const Node *node);

Node *node_find(const Fs *fs, const Node *dir, const char *name);
Node *node_find_alias(const Fs *fs, const struct stat *st);
/* Goes round the ring from `first`, and ends with NULL. */
Node *node_next_alias(const Node *node, const Node *first);
bool node_is(const Node *node, const struct stat *st);

/* A new node without references, attached in place of any other. */
Node *node_add(Fs *fs, Node *dir, const char *name, const struct stat *st, bool remote);
/* The same, but attached nowhere. */
Node *node_add_detached(Fs *fs, Node *dir, const char *name, const struct stat *st, bool remote);

/* A detached node keeps its parent and name: the rules for an unlinked file are its last ones. */
void node_detach(Fs *fs, Node *node);
/* These two need Fs.names exclusively. */
void node_move(Fs *fs, Node *node, Node *dir, const char *name);
void node_exchange(Fs *fs, Node *one, Node *other);
/* Makes the node stand for another file of the same type. */
void node_adopt(Fs *fs, Node *node, const struct stat *st);

Node *node_ref(Node *node);
void node_unref(Fs *fs, Node *node);
void node_forget(Fs *fs, Node *node, uint64_t lookups);

/* These two take the lock: a reference to what node_find() finds or NULL, and the end of either. */
Node *node_take(Fs *fs, const Node *dir, const char *name);
void node_put(Fs *fs, Node *node);

/* The absolute path of the node, or of `name` in it. */
char *node_path(const Node *node, const char *name);

/* References to the attached nodes: those in `dir`, or all if that is NULL. */
GPtrArray *nodes_collect(const Fs *fs, const Node *dir);

/*
 * Whether a request that the kernel will not retry may take a replaced directory for its successor:
 * yes until we have seen it go, since the caller most likely came by its path. Takes the lock.
 */
bool node_may_follow_path(Fs *fs, const Node *dir);

/*
 * The kernel applies the size in the answer to the server's own SETATTR whatever it has learnt
 * since. So the node is marked meanwhile, and an open or a lock waits. The first takes the lock.
 */
void node_set_touched(Fs *fs, const Node *node);
void node_await_untouched(Fs *fs, const Node *node);

/* Returns freed nodes' memory to the system. Takes the lock itself. */
void nodes_trim(Fs *fs);

/* node_is() for a caller that does not hold Fs.lock. */
bool node_stands_for(Fs *fs, const Node *node, const struct stat *st);
