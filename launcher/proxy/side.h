/*
 * Sockets in either network. A socket stays in the namespace where it was made, and each thread has
 * a namespace of its own. So one thread joins the sandbox's, and makes sockets for all the others.
 */
#pragma once

#include <gio/gio.h>
#include <stdbool.h>
#include <sys/socket.h>

#include "policy/base/fd.h"

typedef enum {
    SIDE_HOST,
    SIDE_INSIDE,
} Side;

typedef bool (*SideTask)(void *data, GError **error);

/* Has that thread do the task, and waits. The first call starts it, in the caller's network. */
bool side_call(SideTask task, void *data, GError **error);

/* As socket(). */
Fd side_socket(Side side, int family, int type, int protocol);

GSocket *side_tcp_socket(Side side, GSocketAddress *address, GError **error);
