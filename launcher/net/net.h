/* The sandbox's network: the host's, none, or loopback with a proxy and forwarded ports. */
#pragma once

#include "policy/rules/rule.h"

typedef struct {
    bool isolated;      /* a network namespace with only loopback */
    GPtrArray *hosts;   /* of const Rule *: the `allow-host` rules in force */
    GArray *forwarded;  /* of guint16 */
    GArray *published;  /* of guint16 */
    guint16 proxy_port; /* inside; 0 without a proxy */
} NetPlan;

/*
 * Reads the network's rules among `rules`. `allow-host` lines of a profile (Rule.quiet) count only
 * with `net profile`. `sealed` makes `none` the default. Clear `net` after a failure too.
 */
bool net_plan_init(NetPlan *net, const GPtrArray *rules, bool sealed, GError **error);
void net_plan_clear(NetPlan *net);

/* Sets or removes the proxy variables in the sandbox's environment, as g_environ_setenv does. */
GStrv net_plan_environment(const NetPlan *net, GStrv environment);

/* Whether the plan needs net_bridge_start(). */
bool net_plan_needs_bridge(const NetPlan *net);

typedef struct NetBridge NetBridge;

/*
 * Starts wsfs-proxy outside the sandbox, and returns when it listens on both sides. The descriptors
 * are the sandbox's namespaces, with loopback up, and the run's journal or -1. The proxy also ends
 * when the caller dies.
 */
NetBridge *net_bridge_start(const NetPlan *net, int userns_fd, int netns_fd, int journal_fd,
                            GError **error);
void net_bridge_stop(NetBridge *bridge);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(NetBridge, net_bridge_stop)
