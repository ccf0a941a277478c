/*
 * wsfs-proxy: the HTTP proxy and the forwarded and published ports of one sandbox.
 *
 * A socket stays in the network namespace where it was made, and each thread has a namespace of its
 * own. So one process can stand on both sides:
 *
 *  1. It listens on the host for the published ports, while it has the caller's rights.
 *  2. It joins the sandbox's user namespace, as step 3 requires. Only a process with one thread
 *     can, so nothing before may start another.
 *  3. The inner thread joins the sandbox's network and listens there for the proxy and the
 *     forwarded ports.
 *  4. Both threads give up their privileges and swap listeners: the main thread accepts inside and
 *     connects on the host, and the inner thread does the reverse.
 *
 * It joins neither the PID nor the mount namespace, so the sandbox has no name for it.
 */
#include <gio/gio.h>
#include <sched.h>
#include <signal.h>
#include <sys/prctl.h>

#include "launcher/proxy/confine.h"
#include "launcher/proxy/listener.h"
#include "launcher/proxy/protocol.h"
#include "launcher/sandbox/process.h"
#include "policy/base/text.h"

typedef struct {
    ConnectionConfig connection;
    guint16 proxy_port; /* or 0 */
    GArray *forwarded;  /* of guint16 */
    Listeners *inside;
    Listeners *on_host;
    GAsyncQueue *inner_done; /* gets one item when the inner thread has set up or failed */
    GError *inner_error;
} Proxy;

static bool publish(Proxy *proxy, guint16 port, GError **error)
{
    g_autoptr(GError) cause = NULL;

    if (listeners_add(proxy->on_host, port, NULL, &cause))
        return true;
    if (g_error_matches(cause, G_IO_ERROR, G_IO_ERROR_ADDRESS_IN_USE))
        return text_fail(error,
                         "--publish %u: the port is in use on the host; stop that server or "
                         "choose another port",
                         port);
    if (g_error_matches(cause, G_IO_ERROR, G_IO_ERROR_PERMISSION_DENIED))
        return text_fail(error,
                         "--publish %u: the host keeps this port for root; choose one from 1024 up",
                         port);
    return text_fail(error, "--publish %u: %s", port, cause->message);
}

static bool take_argument(Proxy *proxy, const char *word, const char *value, GError **error)
{
    HostPattern pattern;
    guint16 number = 0;

    if (g_str_equal(word, "allow-host")) {
        if (!host_pattern_parse(value, &pattern, error))
            return false;
        g_array_append_val(proxy->connection.patterns, pattern);
        return true;
    }

    if (!host_parse_port(value, &number, error))
        return false;
    if (g_str_equal(word, "publish"))
        return publish(proxy, number, error);
    if (g_str_equal(word, "forward"))
        g_array_append_val(proxy->forwarded, number);
    else if (g_str_equal(word, "proxy"))
        proxy->proxy_port = number;
    else if (g_str_equal(word, "journal"))
        proxy->connection.journal = journal_new(number, NULL);
    else
        return text_fail(error, "wsfs-proxy does not know '%s'; install it with wsfs", word);
    return true;
}

static bool configure(Proxy *proxy, int argc, char **argv, GError **error)
{
    if (argc < 3 || argc % 2 == 0)
        return text_fail(error, "wsfs-proxy is started by wsfs; see --allow-host in wsfs(1)");

    proxy->connection.patterns = g_array_new(FALSE, FALSE, sizeof(HostPattern));
    proxy->forwarded = g_array_new(FALSE, FALSE, sizeof(guint16));
    proxy->inside = listeners_new();
    proxy->on_host = listeners_new();
    for (int i = 1; i < argc; i += 2) {
        if (!take_argument(proxy, argv[i], argv[i + 1], error))
            return false;
    }
    if (!proxy->proxy_port)
        return true;
    proxy->connection.upstreams = upstreams_new(environ, error);
    return proxy->connection.upstreams != NULL;
}

static bool join_namespace(Fd fd, int type, const char *name, GError **error)
{
    if (setns(fd, type) < 0)
        return text_fail_errno(error, "join the sandbox's %s namespace", name);
    close(fd);
    return true;
}

static bool listen_inside(Proxy *proxy, GError **error)
{
    for (guint i = 0; i < proxy->forwarded->len; i++) {
        if (!listeners_add(proxy->inside, g_array_index(proxy->forwarded, guint16, i), NULL, error))
            return false;
    }
    return !proxy->proxy_port ||
           listeners_add(proxy->inside, proxy->proxy_port, &proxy->connection, error);
}

static void *run_inner_thread(void *data)
{
    Proxy *proxy = data;
    GError **error = &proxy->inner_error;
    bool ready = join_namespace(PROTOCOL_NETNS_FD, CLONE_NEWNET, "network", error) &&
                 listen_inside(proxy, error) && confine_thread(error);

    g_async_queue_push(proxy->inner_done, proxy);
    if (ready)
        listeners_serve(proxy->on_host, -1);
    return NULL;
}

static bool start_inner_thread(Proxy *proxy, GError **error)
{
    proxy->inner_done = g_async_queue_new();

    g_autoptr(GThread) thread = g_thread_try_new(NULL, run_inner_thread, proxy, error);
    if (!thread)
        return false;
    g_async_queue_pop(proxy->inner_done);
    if (!proxy->inner_error)
        return true;
    g_propagate_error(error, g_steal_pointer(&proxy->inner_error));
    return false;
}

static bool report_ready(GError **error)
{
    const char ready = PROTOCOL_READY;

    /* A change of credentials may clear this signal. If wsfs is dead already, the write fails. */
    if (prctl(PR_SET_PDEATHSIG, (long)SIGKILL) < 0 || write(STDERR_FILENO, &ready, 1) != 1)
        return text_fail_errno(error, "tie the proxy to wsfs");

    /* Nobody reads stderr from here on, and stdout is /dev/null. */
    dup2(STDOUT_FILENO, STDERR_FILENO);
    return true;
}

/* False when wsfs has shut the socket down. The old list stays: a connection may be reading it. */
static bool take_pattern(Proxy *proxy)
{
    g_autoptr(GString) text = g_string_new(NULL);
    HostPattern pattern;
    char next = 1;

    while (next && read(STDIN_FILENO, &next, 1) == 1)
        g_string_append_c(text, next);
    if (next || !host_pattern_parse(text->str, &pattern, NULL))
        return false;
    proxy->connection.patterns =
        g_array_append_val(g_array_copy(proxy->connection.patterns), pattern);
    return write(STDIN_FILENO, &(char){PROTOCOL_READY}, 1) == 1;
}

/* It leaves with _exit(), because other threads still use what exit() would tear down. */
int main(int argc, char **argv)
{
    static Proxy proxy;
    GError *error = NULL;

    (void)signal(SIGPIPE, SIG_IGN);
    process_raise_file_limit();
    if (!configure(&proxy, argc, argv, &error) ||
        !join_namespace(PROTOCOL_USERNS_FD, CLONE_NEWUSER, "user", &error) ||
        !start_inner_thread(&proxy, &error) || !confine_thread(&error) || !report_ready(&error)) {
        g_printerr("%s\n", error->message);
        _exit(1);
    }
    do
        listeners_serve(proxy.inside, STDIN_FILENO);
    while (take_pattern(&proxy));
    connection_close_journal(&proxy.connection);
    listeners_drain();
    _exit(0);
}
