/* One request about a path, from its start to its reply. */
#pragma once

#include "fs/cache/watcher.h"
#include "fs/core/handle.h"
#include "fs/core/view_path.h"
#include "fs/record/scope.h"

typedef struct Carry Carry;

typedef enum {
    CHANGE_CREATE,     /* a new name of any type */
    CHANGE_LINK,       /* a new name for `source` */
    CHANGE_REMOVE,     /* unlink or rmdir */
    CHANGE_RENAME,     /* of `source` */
    CHANGE_OPEN,       /* for writing; the writes through the handle need no further decision */
    CHANGE_WRITE,      /* of content or size */
    CHANGE_ATTRIBUTES, /* mode, owner, times or xattrs */
    CHANGE_REDRAFT,    /* the server swaps the draft of an index for a copy; see validated.h */
} ChangeKind;

/* What a call is about to do at its path; see gate.h. */
typedef struct {
    ChangeKind kind;
    mode_t type;           /* the S_IFMT bits of the file */
    const char *link_text; /* of a new symlink */
    Handle *handle;        /* whose open has allowed the change, or NULL */
    off_t offset;          /* from which a write may change the content; -1 if it only appends */
    bool replaces;         /* a rename finds a file at the new name */
    bool exchanges;        /* and swaps the two */
    bool hold;             /* it is held even where the policy would let it through */
    const Carry *carry;    /* a directory's rename, as it was checked ahead; or NULL */
} Change;

/* Between hold_redirect() and hold_commit(). */
typedef struct {
    bool locked; /* the table of held paths */
    bool had_held_source;
    bool staged; /* the source is a copy of the file of that name in `origin` */
    Fd origin;
} Holding;

/* Between save_begin() and save_commit(). */
typedef struct {
    ScopeKind at, source;
    bool locked, announced;
    GHashTable *refs; /* the values that the file at `refs_path` had a say in, or NULL */
    char *refs_path;
} Saving;

typedef struct {
    Fs *fs;
    fuse_req_t req;  /* NULL where wsfs itself makes the change */
    ViewPath at;     /* what the request is about; the destination of a rename or link */
    ViewPath source; /* the source of a rename or link */
    FsEvent event;   /* reported at the end */
    bool remote, holds_names, reporting;

    /* The gate's, from gate_begin() on. */
    Change change;
    PolicyDecision decision;
    Holding holding;
    Saving saving;
    Expectation expected[2];
    struct stat before;
} Call;

/* Begins a call about the node `id`, or about `name` in it. It holds Fs.names to its end. */
void call_begin(Call *call, fuse_req_t req, const char *op, fuse_ino_t id, const char *name);
void call_begin_exclusive(Call *call, fuse_req_t req, const char *op, fuse_ino_t id,
                          const char *name);

/* The same without a request; see direct.h. */
void call_begin_direct(Call *call, Fs *fs, const char *op, Node *dir, const char *name);

/* Begins a call about an open file. It takes no lock, and has no path until call_find_path(). */
void call_begin_open(Call *call, fuse_req_t req, const char *op, const Handle *handle);
void call_find_path(Call *call);

/*
 * For a change that has been made: no other is reported before this one. A rename takes its turn
 * before it moves a node, so a write below that node is reported under the path it has by then.
 */
void call_take_turn(Call *call);

/* Sets the event for a call that succeeded; its `st` is that of `at`. */
void call_did(Call *call, FsEventKind kind);

/* Reports the event now, for a call that has a second one. */
void call_report_first(Call *call);

/* Returns true, and the handler answers at once; or answers the error and returns false. */
bool call_end(Call *call, int result);

/*
 * Reports a change, closes descriptors and drops locks. Where it can, call_end() leaves this until
 * after the answer, when it overlaps with the caller's waking up.
 */
void call_clear(Call *call);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Call, call_clear)

/* End the call and answer it. */
void call_reply(Call *call, int result);
void call_reply_entry(Call *call, int result, const struct fuse_entry_param *entry);

/* Gives the thread the caller's umask: a default ACL on the host overrides it, as it should. */
void call_use_umask(const Call *call);
