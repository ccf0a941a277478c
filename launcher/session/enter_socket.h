/*
 * The sockets by which `wsfs enter` finds a workspace's runs: one a run, in Workspace.socket_dir,
 * named after the supervisor's pid. Only a connection proves that a run is live.
 */
#pragma once

#include "launcher/store/workspace.h"
#include "policy/base/fd.h"

typedef struct EnterSocket EnterSocket;

/* Makes this run's socket, and clears away those of runs that were killed. */
EnterSocket *enter_socket_open(const Workspace *workspace, Fd *listener, GError **error);
void enter_socket_free(EnterSocket *enter_socket);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(EnterSocket, enter_socket_free)

/*
 * Connects to the run of the supervisor `pid`, or for 0 to the newest. `live` is an array of pid_t
 * that receives all such runs, the chosen one first.
 */
Fd enter_socket_connect(const Workspace *workspace, pid_t pid, GArray *live, GError **error);
