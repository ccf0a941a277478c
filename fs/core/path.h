/*
 * A path in the view, what the policy shows of it, and the file that backs it. Hold Fs.names while
 * using one. A stale node answers ESTALE, on which the kernel looks the path up again.
 */
#pragma once

#include "fs/core/node.h"
#include "fs/core/recent.h"

typedef struct {
    Fs *fs;
    Node *dir;  /* NULL for the root */
    Node *node; /* when the place was named by its node */
    char *path;
    const char *name; /* the end of `path` */
    PolicySight sight;
    bool astray;        /* the path now leads to another file, or directory, than the node's */
    uint16_t unclaimed; /* the directory's count when the place was made */
    unsigned changes;   /* Fs.changes then */
    RecentKey recent;
    Fd dir_fd;      /* O_PATH on the backing directory */
    Fd fd;          /* on the file; usually O_PATH; -1 for what the view makes up */
    struct stat st; /* as on the host */
    GBytes *shown;  /* content that the policy shows instead of the file's */
} Place;

#define PLACE_NONE ((Place){.dir_fd = -1, .fd = -1})

void place_of_name(Place *place, Fs *fs, Node *dir, const char *name);
void place_of_node(Place *place, Fs *fs, Node *node);
void place_clear(Place *place);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Place, place_clear)

/*
 * Whether one is in the private home and the other on the host. No file may have a name in both:
 * a later run could write it through the home, whatever that run's rules say of the other name.
 */
bool place_trees_differ(const Place *one, const Place *other);

/* Sets `dir_fd`, after checking that it is still the directory that the node stands for. */
int place_open_dir(Place *place);

/* After ESTALE: makes the host's kernel drop what it has cached of the way to the place. */
void place_revalidate(const Place *place);

/* For a name: sets `st` and `sight`. What is hidden is absent. */
int place_stat(Place *place);

/*
 * Whether a request that the kernel will not retry may take a replaced directory for its successor:
 * yes until we have seen it go, since the caller most likely came by its path.
 */
bool place_may_follow_path(Fs *fs, const Node *dir);

/* place_stat() after ESTALE, in whatever directory has the path now. */
int place_stat_by_path(Place *place);

/* After that: a new O_PATH descriptor on what is there now. */
int place_reach(const Place *place);

/* place_stat() that also sets `fd`. */
int place_open_name(Place *place);

/*
 * For a node: opens its path with `flags` and sets `fd`, `st`, `sight` and `astray`. Another type
 * of file there is ESTALE.
 */
int place_open_path(Place *place, int flags);

/*
 * For a node: the file that a request about it means. A request does not say whether it came by
 * path or by descriptor, so that is the node's own file, at its path or open somewhere, and failing
 * that whatever has taken its name. `to_change` is for setting attributes.
 */
int place_open_node(Place *place, bool to_change);

/* Opens the backing of a directory to list it. ENOENT when it has none. */
int place_open_listing(Place *place);
