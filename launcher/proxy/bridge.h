/* wsfs's side of the proxy: starting and stopping wsfs-proxy. */
#pragma once

#include "launcher/plan/net.h"

typedef struct Bridge Bridge;

/*
 * Starts wsfs-proxy outside the sandbox, and returns when it listens on both sides. The descriptors
 * are the sandbox's namespaces, with loopback up, and the run's journal or -1. The proxy also ends
 * when the caller dies.
 */
Bridge *bridge_start(const NetPlan *net, int userns_fd, int netns_fd, int journal_fd,
                     GError **error);

/* Adds a valid `allow-host` pattern. */
bool bridge_allow(const Bridge *bridge, const char *pattern, GError **error);

void bridge_stop(Bridge *bridge);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Bridge, bridge_stop)
