/*
 * The gate's way of holding a change. The host's file is copied to the workspace's store and the
 * call's paths are turned there, so the handler changes the copy. Whatever a held file is renamed
 * or linked to is held as well. core/held.h has the store, and how the view finds what is in it.
 */
#pragma once

#include "fs/call.h"

/* Whether a change with this decision may go ahead, on the host or held. */
bool hold_allows(const Fs *fs, const PolicyDecision *decision);

/*
 * For a validated handle's descriptor: whether the host has no such file at the path. A held rename
 * moves nodes but none of the host's files, so the path's verdict would be on the wrong file.
 */
bool hold_needs_store(const ViewPath *at, int fd);

/*
 * After the decision: redirects the call if it is to be held. `fd`, unless negative, is what the
 * change will be made through in place of `call->at.fd`. A refusal is left in `call->decision`.
 * hold_commit() must follow, whatever the result.
 */
int hold_redirect(Call *call, int fd);

/* Takes the table's lock for a later hold_redirect(). hold_commit() must follow. */
int hold_lock(Call *call);

/* Takes the result of the system call, and returns it or a later failure. */
int hold_commit(Call *call, int result);

/* At each close of a handle, and when it is `released`: see config.h. Hold no lock. */
void hold_close(fuse_req_t req, const Handle *handle, bool released);
