/* The store of held files, for the server and for workers. */
#pragma once

#include "fs/core/held.h"
#include "launcher/store/workspace.h"

/* Makes the workspace's store of held files if need be. */
Held *held_store_open(const Workspace *workspace, GError **error);
