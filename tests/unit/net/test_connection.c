/* When a connection asks the resolver. The resolver is the test's own, and knows only the loopback.
 */
#include <sys/socket.h>

#include "launcher/proxy/connection.h"
#include "launcher/proxy/stream.h"
#include "tests/unit/net/common.h"

#include <gio/gio.h>

static int lookups;

static GList *look_up(G_GNUC_UNUSED GResolver *resolver, G_GNUC_UNUSED const char *name,
                      G_GNUC_UNUSED GCancellable *cancellable, G_GNUC_UNUSED GError **error)
{
    lookups++;
    return g_list_append(NULL, g_inet_address_new_loopback(G_SOCKET_FAMILY_IPV4));
}

static void resolver_class_init(void *class, G_GNUC_UNUSED void *data)
{
    ((GResolverClass *)class)->lookup_by_name = look_up;
}

static void replace_resolver(void)
{
    GType type = g_type_register_static_simple(G_TYPE_RESOLVER, "Counting", sizeof(GResolverClass),
                                               resolver_class_init, sizeof(GResolver), NULL, 0);
    g_autoptr(GResolver) resolver = g_object_new(type, NULL);

    g_resolver_set_default(resolver);
}

/* A server that reads one head, answers 200 and hangs up. */
typedef struct {
    GSocketListener *listener;
    guint16 port;
    GThread *thread;
} Server;

static void *serve_once(void *listener)
{
    g_autoptr(GSocket) peer = g_socket_listener_accept_socket(listener, NULL, NULL, NULL);
    GString *head = g_string_new(NULL);
    gint64 deadline = g_get_monotonic_time() + G_TIME_SPAN_MINUTE;

    stream_read_head(g_socket_get_fd(peer), head, HTTP_HEAD_LIMIT, deadline);
    stream_write_text(g_socket_get_fd(peer), "HTTP/1.1 200 OK\r\n\r\n");
    return g_string_free(head, FALSE);
}

static Server server_start(void)
{
    Server server = {.listener = g_socket_listener_new()};
    g_autoptr(GSocketAddress) wanted = g_inet_socket_address_new_from_string("127.0.0.1", 0);
    g_autoptr(GSocketAddress) bound = NULL;

    assert_true(g_socket_listener_add_address(server.listener, wanted, G_SOCKET_TYPE_STREAM,
                                              G_SOCKET_PROTOCOL_TCP, NULL, &bound, NULL));
    server.port = g_inet_socket_address_get_port(G_INET_SOCKET_ADDRESS(bound));
    server.thread = g_thread_new(NULL, serve_once, server.listener);
    return server;
}

static void expect_received(Server *server, const char *part)
{
    g_autofree char *head = g_thread_join(server->thread);

    g_object_unref(server->listener);
    expect_within(head, part);
}

/* `variable` is the whole environment. Resets the count of look-ups. */
static void expect_answer(const char *listed, const char *variable, const char *line,
                          const char *part)
{
    const char *environment[] = {variable, NULL};
    g_autoptr(GArray) patterns = patterns_of(listed);
    g_autoptr(Upstreams) upstreams = upstreams_new((char **)environment, NULL);
    const ConnectionConfig config = {.patterns = patterns, .upstreams = upstreams};
    g_autofree char *request = g_strconcat(line, " HTTP/1.1\r\n\r\n", NULL);
    g_autoptr(GString) answer = g_string_new(NULL);
    int pair[2];

    assert_int_equal(socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, pair), 0);
    stream_write_text(pair[0], request);
    shutdown(pair[0], SHUT_WR);
    lookups = 0;
    connection_serve(&config, pair[1]);
    close(pair[1]);
    stream_read_head(pair[0], answer, HTTP_HEAD_LIMIT, STREAM_NO_DEADLINE);
    close(pair[0]);
    expect_within(answer->str, part);
}

static void a_refused_name_is_never_resolved(G_GNUC_UNUSED void **state)
{
    expect_answer("a.example", NULL, "CONNECT b.example:443", " 403 ");
    assert_int_equal(lookups, 0);
    expect_answer("a.example", NULL, "GET http://a.example:81/", " 403 ");
    assert_int_equal(lookups, 0);
}

static void a_listed_name_is_resolved_once_and_its_address_judged(G_GNUC_UNUSED void **state)
{
    Server server = server_start();
    g_autofree char *name = g_strdup_printf("a.example:%u", server.port);
    g_autofree char *both = g_strdup_printf("%s 127.0.0.1:%u", name, server.port);
    g_autofree char *line = g_strdup_printf("GET http://%s/", name);

    expect_answer(name, NULL, line, "resolves to the loopback address 127.0.0.1");
    assert_int_equal(lookups, 1);
    expect_answer(both, NULL, line, " 200 ");
    assert_int_equal(lookups, 1);
    expect_received(&server, "GET / HTTP/1.1\r\nHost: a.example:");
}

static void an_upstream_gets_the_target_unresolved(G_GNUC_UNUSED void **state)
{
    static const char *const lines[] = {"CONNECT a.example:443 ", "CONNECT [2001:db8::1]:443 "};

    for (size_t i = 0; i < G_N_ELEMENTS(lines); i++) {
        Server server = server_start();
        g_autofree char *variable = g_strdup_printf("https_proxy=127.0.0.1:%u", server.port);
        g_autofree char *line = g_strchomp(g_strdup(lines[i]));

        expect_answer("a.example 2001:db8::1", variable, line, " 200 ");
        assert_int_equal(lookups, 0);
        expect_received(&server, lines[i]);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_refused_name_is_never_resolved),
        cmocka_unit_test(a_listed_name_is_resolved_once_and_its_address_judged),
        cmocka_unit_test(an_upstream_gets_the_target_unresolved),
    };

    replace_resolver();
    return cmocka_run_group_tests(tests, NULL, NULL);
}
