/* Puts entries back into a reflog, or takes them out. No command of git's can do the former. */
#pragma once

#include "launcher/store/git.h"
#include "policy/git/refs/store.h"

/* Makes the GitRefMoves, which are about entries of `ref`, in order and under git's lock. */
bool reflog_edit(const GitStore *store, const HostGit *git, const char *ref, const GPtrArray *moves,
                 GError **error);
