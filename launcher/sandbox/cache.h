/* `cache DIR`: an overlay whose lower layer is the read-only view, so that `hide` holds there too.
 */
#pragma once

#include "launcher/store/workspace.h"
#include "policy/base/fd.h"

/* A tree, as in tree.h, for the real `dir`. The calling process keeps its upper layer locked. */
Fd cache_new_tree(const Workspace *workspace, int view, const char *dir);
