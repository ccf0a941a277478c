/* Listening on loopback ports, and a thread for each connection. */
#pragma once

#include "launcher/proxy/connection.h"

/* A set of ports that one thread accepts from. */
typedef GArray Listeners;

Listeners *listeners_new(void);

/*
 * Listens on 127.0.0.1 and, where there is one, ::1, in the calling thread's network namespace.
 * With `proxy` the port is the HTTP proxy. Without, it leads to the same port on the loopback of
 * the thread that calls listeners_serve().
 */
bool listeners_add(Listeners *listeners, guint16 port, const ConnectionConfig *proxy,
                   GError **error);

/* Serves until `stop_fd`, if not -1, is readable and no connection waits to be accepted. */
void listeners_serve(const Listeners *listeners, int stop_fd);

/* Waits until no connection is left, in any set. */
void listeners_drain(void);
