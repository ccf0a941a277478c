/*
 * A git config is held by key. The store has the whole text that the view shows, and the table the
 * host's text that it was made from. When a new text is complete, the host gets the keys that the
 * policy allows. A key that has been held never follows them, whatever a later run may write.
 *
 * Both functions need the table's lock.
 */
#pragma once

#include "fs/call.h"

/* Before a change: brings in what the host has changed. */
int hold_config_begin(Call *call, const HeldEntry *entry);

/* After a change at the call's path. Until it is `finished`, the host loses no key. */
int hold_config_publish(Call *call, bool finished);
