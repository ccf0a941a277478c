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
 * Reads the network's rules among `rules`. `allow-host` lines of a profile count only
 * with `net profile`. `sealed` makes `none` the default. Clear `net` after a failure too.
 */
bool net_plan_init(NetPlan *net, const GPtrArray *rules, bool sealed, GError **error);
void net_plan_clear(NetPlan *net);

/* Sets or removes the proxy variables in the sandbox's environment, as g_environ_setenv does. */
GStrv net_plan_environment(const NetPlan *net, GStrv environment);

/* The same for Java, which ignores those. It adds to a value that an `env` rule has given. */
GStrv net_plan_java_options(const NetPlan *net, GStrv environment);

/* The names of the loopback that mean the sandbox's own, and are reached without the proxy. */
char *net_plan_unproxied(const NetPlan *net, const char *separator);

/* Whether the plan needs bridge_start(). */
bool net_plan_needs_bridge(const NetPlan *net);
