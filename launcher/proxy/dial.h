/* Making connections, in the network namespace of the calling thread. Each is a blocking socket. */
#pragma once

#include <gio/gio.h>

#include "launcher/plan/host.h"
#include "policy/base/fd.h"

/* Of GInetAddress; free with g_resolver_free_addresses(). Only a name reaches the resolver. */
GList *dial_resolve(const Host *host, GError **error);

/* Tries each address briefly, and then waits longer for the first that did not answer. */
GSocket *dial_any(GList *addresses, guint16 port, GError **error);

/* Tries 127.0.0.1 and ::1: a server on "localhost" often listens on only one. */
Fd dial_loopback(guint16 port);

/* A descriptor for the socket, which may be NULL, that outlives it. */
Fd dial_descriptor(GSocket *socket, GError **error);
