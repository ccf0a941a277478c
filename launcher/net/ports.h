/*
 * Where the ports of a workspace's runs are on the host. Each run has a file with a table of
 * PortPair, which its proxy writes and keeps locked. The table ends at the first port 0.
 */
#pragma once

#include "launcher/plan/net.h"
#include "launcher/store/workspace.h"
#include "policy/base/fd.h"

/* For those that rules publish, and as many that appear by themselves. */
#define PORTS_TABLE_SIZE (2 * NET_PORT_LIMIT)

/* Of PortPair: what the workspace's live runs have on the host's loopback. Never NULL. */
GArray *ports_list(const Workspace *workspace);

/* Makes this run's file, and locks it. */
Fd ports_open(const Workspace *workspace, GError **error);
void ports_remove(const Workspace *workspace);
