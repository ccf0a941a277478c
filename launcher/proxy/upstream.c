#include "launcher/proxy/upstream.h"

#include <string.h>

#include "launcher/plan/address.h"
#include "launcher/proxy/dial.h"
#include "policy/base/text.h"

typedef struct {
    const char *name;
    const char *protocol; /* of a GProxy that is built into GIO */
    guint16 port;
} Scheme;

static const Scheme schemes[] = {
    {"http", "http", 80},
    {"socks5", "socks5", 1080},
    {"socks5h", "socks5", 1080},
    {"socks", "socks5", 1080}, /* as desktops write all_proxy */
};

struct Upstream {
    const Scheme *scheme; /* NULL when no variable is set */
    Host host;
    char *user; /* or NULL */
    char *password;
    char *fields; /* for a plain request to an HTTP proxy */
};

struct Upstreams {
    Upstream http;
    Upstream https;
    GProxyResolver *exceptions; /* no_proxy */
};

/* The value of `name` in lower or else upper case; NULL also for an empty one. */
static const char *variable(char **environment, const char *name)
{
    g_autofree char *upper = g_ascii_strup(name, -1);
    const char *value = g_environ_getenv(environment, name);

    if (!value)
        value = g_environ_getenv(environment, upper);
    return value && *value ? value : NULL;
}

static const Scheme *find_scheme(const char *name)
{
    for (size_t i = 0; i < G_N_ELEMENTS(schemes); i++) {
        if (g_str_equal(schemes[i].name, name))
            return &schemes[i];
    }
    return NULL;
}

static char *authorization(const Upstream *upstream)
{
    if (!upstream->user)
        return g_strdup("");

    g_autofree char *pair = g_strconcat(upstream->user, ":", upstream->password, NULL);
    g_autofree char *encoded = g_base64_encode((const guchar *)pair, strlen(pair));
    return g_strdup_printf("Proxy-Authorization: Basic %s\r\n", encoded);
}

static bool read_upstream(Upstream *upstream, char **environment, const char *own_name,
                          GError **error)
{
    const char *name = variable(environment, own_name) ? own_name : "all_proxy";
    const char *value = variable(environment, name);

    if (!value)
        return true;

    g_autofree char *url = g_strconcat(strstr(value, "://") ? "" : "http://", value, NULL);
    g_autoptr(GUri) uri =
        g_uri_parse(url, G_URI_FLAGS_PARSE_RELAXED | G_URI_FLAGS_HAS_PASSWORD, NULL);
    if (!uri || !g_uri_get_host(uri) || !host_init(&upstream->host, g_uri_get_host(uri), 0, NULL))
        return text_fail(error, "$%s is not of the form http://[USER:PASSWORD@]HOST:PORT", name);

    upstream->scheme = find_scheme(g_uri_get_scheme(uri));
    if (!upstream->scheme)
        return text_fail(error, "$%s: %s:// proxies are not supported; use http:// or socks5://",
                         name, g_uri_get_scheme(uri));

    int port = g_uri_get_port(uri);
    const char *password = g_uri_get_password(uri);
    upstream->host.port = port > 0 ? (guint16)port : upstream->scheme->port;
    upstream->user = g_strdup(g_uri_get_user(uri));
    upstream->password = upstream->user ? g_strdup(password ? password : "") : NULL;
    upstream->fields = authorization(upstream);
    return true;
}

/* A resolver that answers "direct://" for the hosts in `list`, and something else for the rest. */
static GProxyResolver *read_exceptions(const char *list)
{
    g_auto(GStrv) words = g_strsplit_set(list ? list : "", ", \t", -1);
    g_autoptr(GStrvBuilder) builder = g_strv_builder_new();

    for (char **word = words; *word; word++) {
        if (g_str_equal(*word, "*"))
            return g_simple_proxy_resolver_new(NULL, NULL);
        if (**word)
            g_strv_builder_add(builder, *word);
    }

    g_auto(GStrv) hosts = g_strv_builder_end(builder);
    return g_simple_proxy_resolver_new("http://upstream", hosts);
}

Upstreams *upstreams_new(char **environment, GError **error)
{
    g_autoptr(Upstreams) upstreams = g_new0(Upstreams, 1);

    if (!read_upstream(&upstreams->http, environment, "http_proxy", error) ||
        !read_upstream(&upstreams->https, environment, "https_proxy", error))
        return NULL;
    upstreams->exceptions = read_exceptions(variable(environment, "no_proxy"));
    return g_steal_pointer(&upstreams);
}

static void upstream_clear(Upstream *upstream)
{
    g_free(upstream->user);
    g_free(upstream->password);
    g_free(upstream->fields);
}

void upstreams_free(Upstreams *upstreams)
{
    upstream_clear(&upstreams->http);
    upstream_clear(&upstreams->https);
    if (upstreams->exceptions)
        g_object_unref(upstreams->exceptions);
    g_free(upstreams);
}

static bool means_this_machine(const Host *host)
{
    const char *class = address_class(host);

    return host_is_localhost(host) || g_strcmp0(class, "loopback") == 0 ||
           g_strcmp0(class, "unspecified") == 0;
}

const Upstream *upstreams_choose(const Upstreams *upstreams, const HttpRequest *request)
{
    /* Some clients tunnel plain HTTP as well. */
    bool secure = request->tunnel && request->target.port != 80;
    const Upstream *upstream = secure ? &upstreams->https : &upstreams->http;

    /* An upstream would take these to its own loopback, and without our check of the address. */
    if (!upstream->scheme || means_this_machine(&request->target))
        return NULL;

    g_autofree char *authority = host_text(&request->target);
    g_autofree char *url = g_strconcat("http://", authority, NULL);
    g_auto(GStrv) answer = g_proxy_resolver_lookup(upstreams->exceptions, url, NULL, NULL);
    return answer && g_strcmp0(answer[0], "direct://") == 0 ? NULL : upstream;
}

static bool speaks_http(const Upstream *upstream)
{
    return g_str_equal(upstream->scheme->protocol, "http");
}

static Fd open_tunnel(const Upstream *upstream, GSocket *socket, const Host *target, GError **error)
{
    const char *protocol = upstream->scheme->protocol;
    g_autoptr(GProxy) proxy = g_proxy_get_default_for_protocol(protocol);

    if (!proxy) {
        text_fail(error, "GIO does not speak %s", protocol);
        return -1;
    }

    /* GIO's CONNECT puts no brackets around an IPv6 address. Where the proxy is, it never reads. */
    Host portless = *target;
    portless.port = 0;
    g_autofree char *name = speaks_http(upstream) ? host_text(&portless) : g_strdup(target->name);
    g_autoptr(GInetAddress) unread = g_inet_address_new_any(G_SOCKET_FAMILY_IPV4);
    g_autoptr(GSocketAddress) wish = g_proxy_address_new(unread, 0, protocol, name, target->port,
                                                         upstream->user, upstream->password);
    g_autoptr(GSocketConnection) plain = g_socket_connection_factory_create_connection(socket);
    g_autoptr(GIOStream) tunnel =
        g_proxy_connect(proxy, G_IO_STREAM(plain), G_PROXY_ADDRESS(wish), NULL, error);
    return tunnel ? dial_descriptor(socket, error) : -1;
}

Fd upstream_connect(const Upstream *upstream, const HttpRequest *request, const char **proxy_fields,
                    GError **error)
{
    g_autolist(GInetAddress) addresses = dial_resolve(&upstream->host, error);
    g_autoptr(GSocket) socket =
        addresses ? dial_any(SIDE_HOST, addresses, upstream->host.port, error) : NULL;
    bool tunnelled = request->tunnel || !speaks_http(upstream);
    Fd fd = socket && tunnelled ? open_tunnel(upstream, socket, &request->target, error)
                                : dial_descriptor(socket, error);

    if (fd < 0)
        g_prefix_error(error, "upstream proxy: ");
    *proxy_fields = tunnelled ? NULL : upstream->fields;
    return fd;
}
