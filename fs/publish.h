/*
 * Giving a name a fresh copy of new content, which the policy validates first if it counts. Whoever
 * wrote the content may still have it open, so the host only ever gets a copy of our own.
 *
 * Content that passes is published. Content that does not is held or refused, as the guard says. Of
 * a config, the host gets the keys that pass and the rest is held; see hold/config.h.
 */
#pragma once

#include "fs/call.h"

/*
 * For a change that is allowed, after hold_begin(). The content is the source of a rename or link,
 * or the draft of a CHANGE_REPLACE. A removal has none, but the policy may leave something behind.
 */
int publish(Call *call);

/*
 * Any close may be that of a copy of the descriptor, in the middle of the writing. So a config that
 * has lost a key waits for the last: the host would not be given that key back.
 */
bool publish_may_be_unfinished(const Draft *draft);
