/*
 * The sockets by which `wsfs enter` finds a workspace's runs: one a run, in Workspace.socket_dir,
 * named after the supervisor's pid. Only a connection proves that a run is live.
 */
#pragma once

#include "launcher/store/workspace.h"
#include "policy/base/fd.h"

/* Listens on this run's socket, whose *path the caller removes. Clears away those of killed runs.
 */
Fd enter_socket_open(const Workspace *workspace, char **path, GError **error);

/*
 * Connects to the run of the supervisor `pid`, or for 0 to the newest. `live` is an array of pid_t
 * that receives all such runs, the chosen one first.
 */
Fd enter_socket_connect(const Workspace *workspace, pid_t pid, GArray *live, GError **error);

/* Asks for a command in Workspace.start. `variables` has names and values in turn. */
bool enter_socket_send(int channel, const Workspace *workspace, char **variables, char **command,
                       const int stdio[3], GError **error);
