/* Making connections. Each is a blocking socket. */
#pragma once

#include "launcher/plan/host.h"
#include "launcher/proxy/side.h"

/* Of GInetAddress; free with g_resolver_free_addresses(). Only a name reaches the resolver. */
GList *dial_resolve(const Host *host, GError **error);

/* Tries each address briefly, and then waits longer for the first that did not answer. */
GSocket *dial_any(Side side, GList *addresses, guint16 port, GError **error);

/* Joins `client` to a server at either address, or resets it. The second may be NULL. */
void dial_and_relay(int client, Side side, const char *const names[2], guint16 port);

/* A descriptor for the socket, which may be NULL, that outlives it. */
Fd dial_descriptor(GSocket *socket, GError **error);
