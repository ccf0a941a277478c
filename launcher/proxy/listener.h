/* Listening on a TCP port of either side, with a thread for each connection. */
#pragma once

#include "launcher/proxy/side.h"

/* Its strings are interned. */
typedef struct {
    Side side;
    const char *addresses[2]; /* the second is IPv6, which may be off; or NULL */
    guint16 port;
    guint16 target;        /* where connections lead: the same addresses on the other side */
    void (*serve)(int fd); /* in place of that; or NULL */
} ListenerSpec;

#define LISTENER_LOOPBACK                                                                          \
    {                                                                                              \
        "127.0.0.1", "::1"                                                                         \
    }

typedef struct Listener Listener;

/* Clients wait until listener_start(). Only the main thread calls these, and its loop accepts. */
Listener *listener_new(const ListenerSpec *spec, GError **error);
void listener_start(Listener *listener);
void listener_free(Listener *listener);

/* Whether there is a listener for that first address, or with NULL for any. */
bool listener_exists(Side side, const char *address, guint16 port);

/* Waits until no connection is left. */
void listeners_drain(void);
