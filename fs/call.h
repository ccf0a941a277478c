/* One request about a path, from its start to its reply; and the gate that every change passes. */
#pragma once

#include "fs/core/path.h"

typedef struct {
    Fs *fs;
    fuse_req_t req;
    Place place;   /* what the request is about; the destination of a rename or link */
    Place source;  /* the source of a rename or link */
    FsEvent event; /* reported at the end; the handler sets its kind on success */
    PolicyDecision decision;
    struct stat before;
    bool remote, holds_names, reporting;
} Call;

/* Whether every request is reported, and before its answer. */
bool call_reports_in_full(const Fs *fs);

/* Begins a call about the node `id`, or about `name` in it. It holds Fs.names to its end. */
void call_begin(Call *call, fuse_req_t req, const char *op, fuse_ino_t id, const char *name);
void call_begin_exclusive(Call *call, fuse_req_t req, const char *op, fuse_ino_t id,
                          const char *name);

/* The same without Fs.names, only to report a change that has been made. */
void call_begin_report(Call *call, fuse_req_t req, const char *op, fuse_ino_t id);

/*
 * For a change that has been made: no other is reported before this one. A rename takes its turn
 * before it moves a node, so a write below that node is reported under the path it has by then.
 */
void call_take_turn(Call *call);

/*
 * Asks the policy about a change to `path`, and records a refusal. `judged` says that the caller
 * will have the content judged when `call->decision.validation` comes back set.
 */
int call_allow(Call *call, const PolicyChange *change, bool judged);

/* The same for a change to the call's own place. */
int call_allow_here(Call *call, PolicyOp op, mode_t type, bool judged);

/* Asks the policy about the place's new content, and replaces *after with what is to be stored. */
int call_judge(Call *call, GBytes *before, GBytes **after);

/* Reports a first event of a call that has two. */
void call_emit(Call *call, FsEventKind kind);

/* Sets the event for a call that succeeded; its `st` is the place's. */
void call_did(Call *call, FsEventKind kind);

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

/* Traces a request that needs no path. Do not hold Fs.lock. */
void call_trace(Fs *fs, Node *node, const char *op, int result);
