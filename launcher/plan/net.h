/* The sandbox's network: the internet, the host's, none, or a proxy; and the ports that cross. */
#pragma once

#include "launcher/plan/host.h"
#include "policy/rules/rule.h"

/* Of each kind. A port takes two of the proxy's descriptors. */
#define NET_PORT_LIMIT 64

/* For the end of an error. */
#define NET_NEEDS                                                                                  \
    "the default network needs the package passt and /dev/net/tun; --net host does without"

typedef struct {
    guint16 host;
    guint16 inside;
} PortPair;

typedef struct {
    bool isolated;      /* a network namespace of its own */
    bool connected;     /* which has a way to the internet */
    bool lan;           /* and to private networks */
    GPtrArray *hosts;   /* of const Rule *: the `allow-host` rules in force */
    GArray *forwarded;  /* of Host; the host's loopback is called localhost */
    GArray *published;  /* of PortPair */
    guint16 proxy_port; /* inside; 0 without a proxy */
} NetPlan;

/* PORT or HOSTPORT:PORT. */
bool net_parse_published(const char *text, PortPair *ports, GError **error);

/*
 * Reads the network's rules among `rules`. `allow-host` lines of a profile count only
 * with `net profile`. `sealed` makes `none` the default. Clear `net` after a failure too.
 */
bool net_plan_init(NetPlan *net, const GPtrArray *rules, bool sealed, GError **error);
void net_plan_clear(NetPlan *net);

/* Adds to the forwarded ports. */
bool net_plan_forward(NetPlan *net, const Host *target, GError **error);
bool net_plan_forwards(const NetPlan *net, const Host *target);

/* Sets or removes the proxy variables in the sandbox's environment, as g_environ_setenv does. */
GStrv net_plan_environment(const NetPlan *net, GStrv environment);

/* The same for Java, which ignores those. It adds to a value that an `env` rule has given. */
GStrv net_plan_java_options(const NetPlan *net, GStrv environment);

/* The names of the loopback that mean the sandbox's own, and are reached without the proxy. */
char *net_plan_unproxied(const NetPlan *net, const char *separator);

/* Whether the plan needs bridge_start(). */
bool net_plan_needs_bridge(const NetPlan *net);
