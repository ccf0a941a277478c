/*
 * Git believes the name of a loose object, and a pack's index. These hash the content, and tell
 * whether each id is that of the object that it stands for.
 */
#pragma once

#include "policy/git/format/index.h"

/* `id` is in hex. */
bool git_loose_object_is_true(GBytes *content, GitHash hash, const char *id);

/* NULL if the index, of version 2, and `reverse`, if any, are true to the pack; else the fault. */
const char *git_pack_fault(GBytes *pack, GBytes *index, GBytes *reverse, GitHash hash);
