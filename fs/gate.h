/*
 * The one way to change a backing file:
 *
 *     result = gate_begin(call, change);
 *     if (result == 0)
 *         result = gate_commit(call, the system call);
 *
 * Before it begins, the handler has found the file that exists: `call->at`, and `call->source` for
 * a link or a rename.
 */
#pragma once

#include "fs/call.h"

/*
 * Asks the policy, and notes a refusal for the log, or turns the call's paths to the store of held
 * files. On success the directories of a change of names
 * are open, and gate_commit() must follow. If `call->decision.validation` is then set, content may
 * only be stored by way of validated.h. EALREADY is for a file that the policy spares: the handler
 * answers as if it had been removed or replaced.
 */
int gate_begin(Call *call, Change change);

/*
 * Takes the result of the system call, and returns it or a later failure. After a success it brings
 * the nodes and `call->at.st` up to date, tells the policy, and sets the event for the journal.
 */
int gate_commit(Call *call, int result);

/*
 * In between: asks the policy about the new content, and replaces *after with what to store. `fd`
 * is on the file that is written in place, or else -1. Content that does not pass may be
 * held: the call's paths, and the handles on the file, then lead to the store.
 */
int gate_validate(Call *call, int fd, GBytes *before, GBytes **after);

/* What the policy would say to writing the file, or to making one in the directory. */
PolicyDecision gate_would_write(const ViewPath *at, mode_t type);
