#include "launcher/plan/net.h"

#include <string.h>

#include "launcher/plan/host.h"
#include "policy/base/text.h"

#define FIRST_PROXY_PORT 3128

/* Of each kind. A port takes two of the proxy's descriptors. */
#define PORT_LIMIT 64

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

static bool has_port(const GArray *ports, guint16 port)
{
    for (guint i = 0; i < ports->len; i++) {
        if (g_array_index(ports, guint16, i) == port)
            return true;
    }
    return false;
}

static bool add_port(GArray *ports, const GArray *opposite, const Rule *rule, GError **error)
{
    g_autoptr(GError) cause = NULL;
    guint16 port = 0;

    if (!host_parse_port(rule->value, &port, &cause))
        return fail_at(rule, cause->message, error);
    if (has_port(opposite, port))
        return fail_at(rule, "a port cannot be both forwarded and published", error);
    if (has_port(ports, port))
        return true;
    if (ports->len == PORT_LIMIT)
        return fail_at(rule, "more than " G_STRINGIFY(PORT_LIMIT) " such ports", error);
    g_array_append_val(ports, port);
    return true;
}

/* `mode` is the last `net` rule or NULL; `mode_is_later` says that it follows `rule`. */
static bool add_host(NetPlan *net, const Rule *rule, const Rule *mode, bool mode_is_later,
                     GError **error)
{
    g_autoptr(GError) cause = NULL;
    HostPattern pattern;

    if (!host_pattern_parse(rule->value, &pattern, &cause))
        return fail_at(rule, cause->message, error);
    if (is_option(rule) && is_mode(mode, "host") && is_option(mode))
        return fail_at(rule, "--net host reaches every host; leave out one of the two", error);

    /* The order of options does not matter, but a later `net` overrides the lines of a file. */
    bool overridden = mode_is_later && !is_option(rule) && !is_allowed_later(rule);
    if (is_mode(mode, "profile") || (rule->source != RULE_FROM_PROFILE && !overridden))
        g_ptr_array_add(net->hosts, (void *)rule);
    return true;
}

static bool add_rules(NetPlan *net, const GPtrArray *rules, const Rule *mode, GError **error)
{
    bool mode_is_later = mode != NULL;
    bool ok = true;

    for (guint i = 0; ok && i < rules->len; i++) {
        const Rule *rule = rules->pdata[i];

        if (rule == mode)
            mode_is_later = false;
        else if (rule->verb == RULE_ALLOW_HOST)
            ok = add_host(net, rule, mode, mode_is_later, error);
        else if (rule->verb == RULE_FORWARD)
            ok = add_port(net->forwarded, net->published, rule, error);
        else if (rule->verb == RULE_PUBLISH)
            ok = add_port(net->published, net->forwarded, rule, error);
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

    while (has_port(net->forwarded, port) || has_port(net->published, port))
        port++;
    return port;
}

bool net_plan_init(NetPlan *net, const GPtrArray *rules, bool sealed, GError **error)
{
    const Rule *mode = last_mode(rules);

    *net = (NetPlan){
        .hosts = g_ptr_array_new(),
        .forwarded = g_array_new(FALSE, FALSE, sizeof(guint16)),
        .published = g_array_new(FALSE, FALSE, sizeof(guint16)),
    };
    if (!add_rules(net, rules, mode, error))
        return false;

    /* In a file, `net profile` is also read for commands without a profile: they get 403s. */
    if (is_mode(mode, "profile") && is_option(mode) && net->hosts->len == 0)
        return fail_at(mode, "no profile in use lists a host; add --profile or --allow-host",
                       error);
    if (asks_for_proxy(net->hosts) || is_mode(mode, "profile"))
        net->proxy_port = free_port(net);
    else
        g_ptr_array_set_size(net->hosts, 0);
    net->isolated = net->proxy_port || (mode ? !is_mode(mode, "host") : sealed);

    /* On the host's network both sides have the same loopback already. */
    if (!net->isolated) {
        g_array_set_size(net->forwarded, 0);
        g_array_set_size(net->published, 0);
    }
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
    return net->isolated && (net->proxy_port || net->forwarded->len || net->published->len);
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
    if (!net->isolated)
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
