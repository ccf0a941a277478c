/*
 * The gate's choice between the host and the workspace's store of held files. To hold a change, the
 * host's file is copied to the store and the call's paths are turned there, so the system call
 * changes the copy. Whatever a held file is renamed or linked to is held as well. core/held.h has
 * the store, and how the view finds what is in it.
 */
#pragma once

#include "fs/call.h"

/* Whether a change with this decision may go ahead, on the host or held. */
bool hold_allows(const Fs *fs, const PolicyDecision *decision);

/*
 * If the change has to do with held files: locks the table, and sets `call->holds` if either end is
 * held already. It can be repeated once the call holds. hold_end() must follow, whatever the
 * result.
 */
int hold_begin(Call *call);

/* Whether the source of a change that is held has to be held too. Else the new name gets a copy. */
bool hold_takes_source(const Call *call);

/* Right before the change is made: turns its ends to the store, if it is held. */
int hold_redirect(Call *call);

/* Takes the change's result, and returns it or a later failure. */
int hold_end(Call *call, int result);

bool hold_may_remove_on_host(const ViewPath *at, mode_t type);

/*
 * Of a file that is validated, such as a nested repository's config, the host has the part that
 * passed. Whether the held file has such a part, which may go with it.
 */
bool hold_has_part_on_host(const ViewPath *at);

/* Waits while another process has the table locked. Hold no lock, so that nobody waits with us. */
void hold_await(Fs *fs);
