/*
 * Git believes the name of a loose object, and a pack's index. These hash the content, and tell
 * whether each id is that of the object that it stands for.
 */
#pragma once

#include "policy/git/format/index.h"

/* The most that the bases of one chain of deltas may take together. */
#define GIT_PACK_MEMORY_LIMIT ((size_t)2 * 1024 * 1024 * 1024)

/* `id` is in hex. */
bool git_loose_object_is_true(GBytes *content, GitHash hash, const char *id);

/* NULL if the index, of version 2, is true to the pack; else what is wrong. */
const char *git_pack_fault(GBytes *pack, GBytes *index, GitHash hash);
