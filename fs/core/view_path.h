/*
 * A path in the view, what the policy shows of it, and the file that backs it. Hold Fs.names while
 * using one. A stale node answers ESTALE, on which the kernel looks the path up again.
 */
#pragma once

#include "fs/core/last_dir.h"
#include "fs/core/node.h"

/* The flags of an open that the backing file gets. */
#define HOST_OPEN_FLAGS (O_ACCMODE | O_SYNC | O_DSYNC | O_NOATIME)

/* The tree that has the file. */
typedef enum {
    BACKING_HOST,
    BACKING_HOME, /* the private one */
    BACKING_HELD, /* the store of held files */
} Backing;

typedef struct {
    Fs *fs;
    Node *dir;  /* NULL for the root */
    Node *node; /* when it was named by its node */
    char *path;
    const char *name; /* the end of `path` */
    PolicySight sight;
    Backing backing;
    bool becomes_held;      /* the change that is under way has turned it to the store */
    bool merged;            /* see HELD_MERGED */
    bool replaced;          /* the path now leads to another file, or directory, than the node's */
    uint16_t missed_events; /* the directory's count when this was made */
    unsigned changes;       /* Fs.changes then */
    LastDirKey dir_key;
    Fd dir_fd;      /* O_PATH on the backing directory */
    Fd fd;          /* on the file; usually O_PATH; -1 for what the view makes up */
    struct stat st; /* as on the host */
    GBytes *shown;  /* content that the policy shows instead of the file's */
} ViewPath;

#define VIEW_PATH_NONE ((ViewPath){.dir_fd = -1, .fd = -1})

void view_path_of_name(ViewPath *at, Fs *fs, Node *dir, const char *name);
void view_path_of_node(ViewPath *at, Fs *fs, Node *node);
void view_path_clear(ViewPath *at);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(ViewPath, view_path_clear)

/* Chooses the backing again, for whoever has just locked the table of held paths. */
void view_path_choose_backing(ViewPath *at);

/* Makes `host` the host's side of a path that is held. */
void view_path_on_host(ViewPath *host, const ViewPath *at);

/* From now on it is backed by the store, whatever the host does. `fd` and `st` stay as they are. */
void view_path_turn_to_store(ViewPath *at);

/* Sets `dir_fd`, after checking that it is still the directory that the node stands for. */
int view_path_open_dir(ViewPath *at);

/* The same for a change. The private home has no directory for an ancestor until it is needed. */
int view_path_make_dir(ViewPath *at);

/* For a change of the ancestor itself: sets `fd`. EROFS for all else that the view makes up. */
int view_path_make_backing(ViewPath *at);

/* After ESTALE: makes the host's kernel drop what it has cached of the way there. */
void view_path_revalidate(const ViewPath *at);

/* For a name: sets `st` and `sight`. What is hidden is absent. */
int view_path_stat(ViewPath *at);

/* view_path_stat() after ESTALE, in whatever directory has the path now. */
int view_path_stat_by_path(ViewPath *at);

/* After that: a new O_PATH descriptor on what is there now. */
int view_path_reach(const ViewPath *at);

/* view_path_stat() that also sets `fd`. */
int view_path_open_name(ViewPath *at);

/*
 * For a node: opens its path with `flags` and sets `fd`, `st`, `sight` and `replaced`. Another type
 * of file there is ESTALE.
 */
int view_path_open(ViewPath *at, int flags);

/*
 * Sets `fd` to the file itself, opened with the caller's flags. For a name, that is the file which
 * has been found. A node that the path no longer leads to is ESTALE, so that the kernel looks
 * again. It does so only once, and if this `is_retry`, it gets the node's file or else the path's.
 */
int view_path_open_file(ViewPath *at, int flags, bool is_retry);

/*
 * For a node: the file that a request about it means. A request does not say whether it came by
 * path or by descriptor, so that is the node's own file, at its path or open somewhere, and failing
 * that whatever has taken its name. `to_change` is for setting attributes.
 */
int view_path_open_node(ViewPath *at, bool to_change);

/* access() on `fd`, as the server's user. */
int view_path_access(const ViewPath *at, int mask);

/* Opens the backing of a directory to list it. ENOENT when it has none. */
int view_path_open_listing(ViewPath *at);
