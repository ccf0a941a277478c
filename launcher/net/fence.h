/*
 * The sandbox's way out: a tap device, and what may pass it.
 *
 * A filter on the device drops every packet for a closed address. That is the guard: routes alone
 * are none, because a socket that is bound to the device can ignore them. The routes lead closed
 * addresses to the sandbox's own loopback. So a connection fails at once, where the proxy sees it,
 * and the proxy can listen in the place of a host that is granted.
 */
#pragma once

#include <net/if.h>

#include "policy/base/fd.h"

/* The sandbox's addresses. Neither range is in use on a LAN. */
#define FENCE_IPV4 "192.0.0.2"
#define FENCE_IPV6 "fd77:7366:7300::2"

#define FENCE_LOOPBACK_INDEX 1

typedef struct {
    Fd tap;    /* /dev/net/tun, opened in the sandbox's network */
    Fd routes; /* a netlink socket that was made there */
    bool lan;  /* private networks are open */

    /* From fence_build() on. */
    Fd changes;                          /* readable when the host's addresses have changed */
    int index;                           /* the device's */
    bool ipv6;                           /* the host had it at the start */
    char link_local_device[IF_NAMESIZE]; /* one of the host's that has such an address, or "" */
} Fence;

/* Makes the device. The user owns the sandbox's namespaces, and so may do this from outside. */
bool fence_build(Fence *fence, GError **error);

/* Closes the addresses that the host has now. */
bool fence_update(Fence *fence, GError **error);

/* Takes the device down, so that connections fail at once. */
void fence_shut(Fence *fence);

void fence_clear(Fence *fence);
