/*
 * The gate's last three steps, for a change that is allowed and has its backing: save what it will
 * destroy, make the system call, and tell the nodes, the policy and the journal.
 */
#pragma once

#include "fs/call.h"

/* All three, for `call->change`. Returns the system call's result. */
int act_make(Call *call);

/* The first two, for a part of the call's change that concerns one of its ends. */
int act_make_part(Call *call, ViewPath *end, Change part);

/* The first two, for a part that concerns the host's own file although the call holds. */
int act_make_on_host(Call *call, const ViewPath *end, Change part);

/* The third, once all parts are made. */
void act_conclude(Call *call);

/*
 * A repack on the host removes an empty objects/XX, also one that git inside has just made for an
 * object. After ENOENT for a new name, this makes such a directory again, and says whether it has.
 */
bool act_remake_object_dir(ViewPath *at);

/* A write through a handle on a draft, or a truncation of one. It destroys nothing. */
int act_write_draft(Draft *draft, const Change *change);
