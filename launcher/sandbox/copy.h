/* Small files for the sandbox that belong to the user. Failures are false with errno set. */
#pragma once

#include "policy/base/fd.h"
#include "policy/base/text.h"

bool copy_text(const char *text, int dir, const char *name);

/*
 * Copies a file or a tree of up to 1,000 names and 16 MiB to `name` in `dir`. Symlinks are
 * followed; below `source`, what is dangling, unreadable or special is left out.
 */
bool copy_tree(const char *source, int dir, const char *name);
