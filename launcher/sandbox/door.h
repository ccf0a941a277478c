/*
 * The sockets by which `wsfs enter` finds a workspace's runs: one a run, in Workspace.socket_dir,
 * named after the supervisor's pid. Only a connection proves that a run is live.
 */
#pragma once

#include "launcher/store/store.h"
#include "policy/base/fd.h"

typedef struct Door Door;

/* Makes this run's socket, and clears away those of runs that were killed. */
Door *door_open(const Workspace *workspace, Fd *listener, GError **error);
void door_free(Door *door);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Door, door_free)

/*
 * Connects to the run of the supervisor `pid`, or for 0 to the newest. `live` is an array of pid_t
 * that receives all such runs, the chosen one first.
 */
Fd door_connect(const Workspace *workspace, pid_t pid, GArray *live, GError **error);
