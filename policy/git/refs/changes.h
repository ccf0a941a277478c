/* What new content for one of git's files does to refs. Names and values are those of read.h. */
#pragma once

#include "policy/git/format/moves.h"

/*
 * The GitRefMoves that giving `after` to GIT_DIR/FILE would make; `after` is NULL if the file goes.
 * NULL if the old or the new content cannot be understood. Packing refs is no change, and nor is a
 * new line in a reflog other than the stash's. Applied backwards from the last, the moves give the
 * old state.
 *
 * A second call with the same GBytes gets the same list, which nobody may change.
 */
GPtrArray *git_ref_changes(const char *git_dir, const char *file, GBytes *after);
