/* One request about a path, from its start to its reply. */
#pragma once

#include "fs/core/change.h"
#include "fs/core/handle.h"
#include "fs/core/view_path.h"
#include "fs/history/saver.h"

/* Between save_begin() and save_commit(). */
typedef struct {
    enum {
        SAVING_NOTHING,
        SAVING_CONTINUES,
        SAVING_REFRESHES,
        SAVING_ANNOUNCED
    } state;
    SaveChange change;
    char *path;      /* of a change through a handle */
    guint64 entries; /* of the index that the change leaves */
} Saving;

typedef struct {
    Fs *fs;
    fuse_req_t req;  /* NULL where wsfs itself makes the change */
    pid_t pid;       /* of the caller's thread, in the sandbox; or 0 */
    ViewPath at;     /* what the request is about; the destination of a rename or link */
    ViewPath source; /* the source of a rename or link */
    FsEvent event;   /* reported at the end */
    bool remote, holds_names;

    /* The gate's. */
    Change change;
    PolicyDecision decision; /* that allowed the change; with an error, it is to be held */
    bool holds;              /* the change is made in the store of held files */
    bool has_table;          /* it has locked the table of held paths */
    Draft *draft;            /* a new one for the file that has been opened, or NULL */
    Saving saving;
    struct stat before;              /* for the event */
    char detail[POLICY_DETAIL_SIZE]; /* likewise */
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

/* Sets the event for a call that succeeded; its `st` is that of `at`. */
void call_did(Call *call, FsEventKind kind);

/* The call's change in the policy's terms. `backwards` is the second half of an exchange. */
PolicyChange call_describe(const Call *call, bool backwards);

/* Sets the event for a call that is refused, and returns the negative errno. */
int call_refuse(Call *call, const PolicyDecision *refusal);
void call_set_detail(Call *call, const char *detail);

/*
 * Turns the descriptor that `at` has open, on the node's file, into a handle. That is on the draft
 * or the shown content, if there is any. `alone` is for handle_new(). ESTALE if the node is open as
 * another file.
 */
int call_make_handle(Call *call, Node *node, int flags, bool *alone, Handle **handle);

/* Reports something else that the call has done on its way. */
void call_report_also(Call *call, FsEvent event);

/* Reports the event now, for a call that has a second one. */
void call_report_first(Call *call);

/* Reports the call with this result. */
void call_report(Call *call, int result);

/* The same, and then it returns true, and the handler answers at once; or it answers the error. */
bool call_end(Call *call, int result);

/*
 * Closes descriptors and drops locks. Where it can, call_end() leaves this until
 * after the answer, when it overlaps with the caller's waking up.
 */
void call_clear(Call *call);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Call, call_clear)

/* End the call and answer it. */
void call_reply(Call *call, int result);
void call_reply_entry(Call *call, int result, const struct fuse_entry_param *entry);

/* Gives the thread the caller's umask: a default ACL on the host overrides it, as it should. */
void call_use_umask(const Call *call);
