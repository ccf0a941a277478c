/*
 * The one way to change a file. FUSE handlers, undo and accept only describe the change:
 *
 *     decide              the policy allows it, refuses it, or has it held      gate.c
 *     choose the backing  the host, the private home, or the store of held files   hold/hold.h
 *     save, act, log      the system call, with a record for undo around it     act.h
 *
 * Content that counts takes a detour: it is written to a draft (core/draft.h), and comes back here
 * at its rename or close to be validated (publish.h).
 */
#pragma once

#include "fs/call.h"

/*
 * The caller has found the files that exist: `call->at`, and `call->source` for a link or a rename.
 * Returns what the system call does, and sets the call's event and `call->at.st`. A file that was
 * opened becomes a handle with call_make_handle().
 *
 * EALREADY is for a rename that is done without moving a file: the policy spares the file at the
 * new name, or both names are links to one.
 */
int gate_apply(Call *call, Change change);

/*
 * Publishes what has been written through a handle on a draft. The call is about the handle's node,
 * and has Fs.names exclusively. `is_final` is for fsync and for the last close.
 */
int gate_close(Call *call, Handle *handle, bool is_final);

/* Whether the policy would let the file be written, or one be made in the directory. */
bool gate_would_write(const ViewPath *at, mode_t type);
