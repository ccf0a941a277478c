/* Directories with held files in them, for hold.c. Everything here needs the table's lock. */
#pragma once

#include "fs/call.h"

/* Before a directory goes or is replaced: ENOTEMPTY unless the view has nothing in it. */
int hold_tree_check_empty(const Held *held, const char *dir);

/* Whether the host has names in the directory. If the view has none, their removal is held. */
bool hold_tree_has_host_names(const Held *held, const char *dir);

/* Empties the store's copy of a directory that is empty in the view. */
int hold_tree_clear(const Held *held, const char *dir);

/* Before the call renames a directory on the host: asks the policy about the held files in it. */
int hold_tree_check_carry(Call *call);

/* Before a rename that is held: so is all that is in the directory. EXDEV if that is too much. */
int hold_tree_take(Call *call);

/* After a directory was renamed on the host: the held files in it follow. */
int hold_tree_carry(const Held *held, const char *from, const char *to);
