/* The sandbox's namespaces. */
#pragma once

#include <sys/types.h>

#include "policy/base/fd.h"
#include "policy/base/text.h"

/*
 * Like fork(), with the child as process 1 of new user, mount, PID, IPC and UTS namespaces, and a
 * network namespace if asked. The child has every capability there, and no ids until they are
 * mapped.
 */
pid_t namespaces_fork(bool network, GError **error);

/* Maps the ids that the process had outside to themselves. */
bool namespaces_map_ids(uid_t uid, gid_t gid, GError **error);

/*
 * Moves root into a further user namespace where it is called nobody. The kernel lets no process
 * without capabilities map uid 0, so under its own number root could start no nested sandbox.
 */
bool namespaces_rename_root(GError **error);

/* Brings up loopback, and lets any process listen on any port and ping. */
bool namespaces_set_up_network(GError **error);

/* Sends /dev/net/tun and a netlink socket, both of this network namespace. */
bool namespaces_send_uplink(int channel, GError **error);
