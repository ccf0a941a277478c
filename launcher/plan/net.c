#include "launcher/plan/net.h"

#include <string.h>

#include "policy/base/text.h"

#define FIRST_PROXY_PORT 3128

/* Each is read in lower or in upper case, depending on the program. */
static const struct {
    const char *name;
    bool names_our_proxy; /* the others are only removed: they would win over those */
} proxy_variables[] = {
    {"http_proxy", true},          {"https_proxy", true},
    {"all_proxy", false},          {"ftp_proxy", false},
    {"no_proxy", false},           {"npm_config_proxy", false},
    {"npm_config_noproxy", false}, {"npm_config_https_proxy", false},
};

/* How programs inside name the sandbox's own servers. */
static const char *const own_names[] = {"localhost", "127.0.0.1", "::1", "0.0.0.0"};

static bool is_option(const Rule *rule)
{
    return g_str_equal(rule->origin, "option");
}

/* It adds to a proxy's hosts, but gives no run a proxy. */
static bool is_allowed_later(const Rule *rule)
{
    return g_str_has_prefix(rule->origin, RULE_ALLOWED);
}

static bool is_mode(const Rule *mode, const char *value)
{
    return mode && g_str_equal(mode->value, value);
}

static bool fail_at(const Rule *rule, const char *cause, GError **error)
{
    const char *verb = rule_verb_name(rule->verb);

    if (is_option(rule))
        return text_fail(error, "--%s %s: %s", verb, rule->value, cause);
    return text_fail(error, "%s: %s %s: %s", rule->origin, verb, rule->value, cause);
}

bool net_parse_published(const char *text, PortPair *ports, GError **error)
{
    const char *colon = strchr(text, ':');
    g_autofree char *first = g_strndup(text, strcspn(text, ":"));

    return host_parse_port(first, &ports->host, error) &&
           host_parse_port(colon ? colon + 1 : text, &ports->inside, error);
}

bool net_plan_forwards(const NetPlan *net, const Host *target)
{
    for (guint i = 0; i < net->forwarded->len; i++) {
        const Host *known = &g_array_index(net->forwarded, Host, i);

        if (known->port == target->port && g_str_equal(known->name, target->name))
            return true;
    }
    return false;
}

static bool forwards_port(const NetPlan *net, guint16 port)
{
    return net_plan_forwards(net, &(Host){.name = "localhost", .port = port});
}

/* `host` is 0 for any port of the host's. */
static bool publishes(const NetPlan *net, guint16 host, guint16 inside)
{
    for (guint i = 0; i < net->published->len; i++) {
        const PortPair *known = &g_array_index(net->published, PortPair, i);

        if (known->inside == inside && (!host || known->host == host))
            return true;
    }
    return false;
}

static bool append_port(GArray *ports, const void *port, bool goes_both_ways, GError **error)
{
    if (goes_both_ways)
        return text_fail(error, "a port cannot be both forwarded and published");
    if (ports->len == NET_PORT_LIMIT)
        return text_fail(error, "more than %d such ports", NET_PORT_LIMIT);
    g_array_append_vals(ports, port, 1);
    return true;
}

bool net_plan_forward(NetPlan *net, const Host *target, GError **error)
{
    bool is_loopback = host_is_loopback(target);
    Host plain = is_loopback ? (Host){.name = "localhost", .port = target->port} : *target;

    return net_plan_forwards(net, &plain) ||
           append_port(net->forwarded, &plain, is_loopback && publishes(net, 0, plain.port), error);
}

/* What has no effect in this mode is checked, and left out. */
static bool add_forward(NetPlan *net, const Rule *rule, GError **error)
{
    Host target = {.name = "localhost"};

    if (!(strchr(rule->value, ':') ? host_parse(rule->value, &target, error)
                                   : host_parse_port(rule->value, &target.port, error)))
        return false;
    if (target.port == 0)
        return text_fail(error, "expected PORT or HOST:PORT");
    if (!net->isolated)
        return true;
    if (net->connected || host_is_loopback(&target))
        return net_plan_forward(net, &target, error);
    return !(is_option(rule) || g_str_equal(rule->origin, RULE_ALLOWED)) ||
           text_fail(error, "only --net public forwards another host's port; use --allow-host");
}

static bool add_published(NetPlan *net, const Rule *rule, GError **error)
{
    PortPair ports;

    if (!net_parse_published(rule->value, &ports, error))
        return false;

    /* On the host's network both sides have the same loopback already. */
    return (!net->isolated && ports.host == ports.inside) ||
           publishes(net, ports.host, ports.inside) ||
           append_port(net->published, &ports, forwards_port(net, ports.inside), error);
}

static bool add_ports(NetPlan *net, const GPtrArray *rules, GError **error)
{
    for (guint i = 0; i < rules->len; i++) {
        const Rule *rule = rules->pdata[i];
        g_autoptr(GError) cause = NULL;

        if ((rule->verb == RULE_FORWARD && !add_forward(net, rule, &cause)) ||
            (rule->verb == RULE_PUBLISH && !add_published(net, rule, &cause)))
            return fail_at(rule, cause->message, error);
    }
    return true;
}

static bool reaches_internet(const Rule *mode)
{
    return is_mode(mode, "host") || is_mode(mode, "public") || is_mode(mode, "lan");
}

/* `mode` is the last `net` rule or NULL; `mode_is_later` says that it follows `rule`. */
static bool add_host(NetPlan *net, const Rule *rule, const Rule *mode, bool mode_is_later,
                     GError **error)
{
    g_autoptr(GError) cause = NULL;
    HostPattern pattern;

    if (!host_pattern_parse(rule->value, &pattern, &cause))
        return fail_at(rule, cause->message, error);
    if (is_option(rule) && reaches_internet(mode) && is_option(mode))
        return text_fail(error,
                         "--allow-host %s: --net %s reaches every host; leave out one of the two",
                         rule->value, mode->value);

    /* The order of options does not matter, but a later `net` overrides the lines of a file. */
    bool overridden = mode_is_later && !is_option(rule) && !is_allowed_later(rule);
    if (is_mode(mode, "profile") || (rule->source != RULE_FROM_PROFILE && !overridden))
        g_ptr_array_add(net->hosts, (void *)rule);
    return true;
}

static bool add_hosts(NetPlan *net, const GPtrArray *rules, const Rule *mode, GError **error)
{
    bool mode_is_later = mode != NULL;
    bool ok = true;

    for (guint i = 0; ok && i < rules->len; i++) {
        const Rule *rule = rules->pdata[i];

        if (rule == mode)
            mode_is_later = false;
        else if (rule->verb == RULE_ALLOW_HOST)
            ok = add_host(net, rule, mode, mode_is_later, error);
    }
    return ok;
}

static const Rule *last_mode(const GPtrArray *rules)
{
    for (guint i = rules->len; i > 0; i--) {
        const Rule *rule = rules->pdata[i - 1];

        if (rule->verb == RULE_NET)
            return rule;
    }
    return NULL;
}

static bool asks_for_proxy(const GPtrArray *hosts)
{
    for (guint i = 0; i < hosts->len; i++)
        if (!is_allowed_later(hosts->pdata[i]))
            return true;
    return false;
}

static guint16 free_port(const NetPlan *net)
{
    guint16 port = FIRST_PROXY_PORT;

    while (forwards_port(net, port) || publishes(net, 0, port))
        port++;
    return port;
}

bool net_plan_init(NetPlan *net, const GPtrArray *rules, bool sealed, GError **error)
{
    const Rule *mode = last_mode(rules);

    *net = (NetPlan){
        .hosts = g_ptr_array_new(),
        .forwarded = g_array_new(FALSE, FALSE, sizeof(Host)),
        .published = g_array_new(FALSE, FALSE, sizeof(PortPair)),
    };
    if (!add_hosts(net, rules, mode, error))
        return false;

    /* In a file, `net profile` is also read for commands without a profile: they get 403s. */
    if (is_mode(mode, "profile") && is_option(mode) && net->hosts->len == 0)
        return fail_at(mode, "no profile in use lists a host; add --profile or --allow-host",
                       error);

    bool proxied = asks_for_proxy(net->hosts) || is_mode(mode, "profile");
    net->isolated = proxied || !is_mode(mode, "host");
    net->connected = net->isolated && !proxied && (mode ? reaches_internet(mode) : !sealed);
    net->lan = net->connected && is_mode(mode, "lan");
    if (!add_ports(net, rules, error))
        return false;
    if (proxied)
        net->proxy_port = free_port(net);
    else
        g_ptr_array_set_size(net->hosts, 0);
    return true;
}

void net_plan_clear(NetPlan *net)
{
    g_clear_pointer(&net->hosts, g_ptr_array_unref);
    g_clear_pointer(&net->forwarded, g_array_unref);
    g_clear_pointer(&net->published, g_array_unref);
}

bool net_plan_needs_bridge(const NetPlan *net)
{
    return net->connected || net->proxy_port || net->forwarded->len || net->published->len;
}

static bool lists_own_name(const NetPlan *net, const char *name)
{
    for (guint i = 0; i < net->hosts->len; i++) {
        const Rule *rule = net->hosts->pdata[i];
        HostPattern listed;

        if (host_pattern_parse(rule->value, &listed, NULL) &&
            g_str_equal(name, host_is_localhost(&listed.host) ? "localhost" : listed.host.name))
            return true;
    }
    return false;
}

/* A loopback name that the user lists means the host's, so it has to go through the proxy. */
char *net_plan_unproxied(const NetPlan *net, const char *separator)
{
    const char *names[G_N_ELEMENTS(own_names) + 1] = {NULL};
    size_t count = 0;

    for (size_t i = 0; i < G_N_ELEMENTS(own_names); i++) {
        if (!lists_own_name(net, own_names[i]))
            names[count++] = own_names[i];
    }
    return g_strjoinv(separator, (char **)names);
}

/* NULL removes the variable. */
static GStrv set_in_both_cases(GStrv environment, const char *name, const char *value)
{
    g_autofree char *upper = g_ascii_strup(name, -1);

    if (!value)
        return g_environ_unsetenv(g_environ_unsetenv(environment, name), upper);
    return g_environ_setenv(g_environ_setenv(environment, name, value, TRUE), upper, value, TRUE);
}

GStrv net_plan_environment(const NetPlan *net, GStrv environment)
{
    if (!net->isolated || net->connected)
        return environment;

    g_autofree char *url = g_strdup_printf("http://127.0.0.1:%u", net->proxy_port);
    for (size_t i = 0; i < G_N_ELEMENTS(proxy_variables); i++) {
        bool set = net->proxy_port && proxy_variables[i].names_our_proxy;

        environment = set_in_both_cases(environment, proxy_variables[i].name, set ? url : NULL);
    }
    if (!net->proxy_port)
        return environment;

    g_autofree char *unproxied = net_plan_unproxied(net, ",");
    environment = set_in_both_cases(environment, "no_proxy", unproxied);

    /* Node's own fetch and http ignore the variables without this. */
    return g_environ_setenv(environment, "NODE_USE_ENV_PROXY", "1", TRUE);
}

GStrv net_plan_java_options(const NetPlan *net, GStrv environment)
{
    if (!net->proxy_port)
        return environment;

    /* Java adds every name of the loopback to a list of exceptions that is not empty. */
    bool lists_loopback = false;
    for (size_t i = 0; i < G_N_ELEMENTS(own_names); i++)
        lists_loopback |= lists_own_name(net, own_names[i]);

    /* Maven heeds the properties only if told to. Of two values, the user's later one wins. */
    const char *given = g_environ_getenv(environment, "JAVA_TOOL_OPTIONS");
    g_autofree char *options = g_strdup_printf(
        "-Dhttp.proxyHost=127.0.0.1 -Dhttp.proxyPort=%u -Dhttps.proxyHost=127.0.0.1 "
        "-Dhttps.proxyPort=%u -Dhttp.nonProxyHosts=%s "
        "-Daether.connector.http.useSystemProperties=true%s%s",
        net->proxy_port, net->proxy_port, lists_loopback ? "" : "localhost|127.*|[::1]|0.0.0.0",
        given ? " " : "", given ? given : "");
    return g_environ_setenv(environment, "JAVA_TOOL_OPTIONS", options, TRUE);
}
