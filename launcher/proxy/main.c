/*
 * wsfs-proxy: the HTTP proxy, the forwarded and published ports, and DNS for one sandbox.
 *
 *  1. It listens on the host for the published ports, while it has the caller's rights.
 *  2. It joins the sandbox's user namespace, as step 3 requires. Only a process with one thread
 *     can, so nothing before may start another.
 *  3. A second thread joins the sandbox's network, to make sockets there.
 *  4. Both threads are confined, and so is every later one. Only then does it read from a socket.
 *
 * It joins neither the PID nor the mount namespace, so the sandbox has no name for it.
 */
#include <glib-unix.h>
#include <sched.h>
#include <signal.h>
#include <string.h>
#include <sys/prctl.h>

#include "launcher/net/protocol.h"
#include "launcher/proxy/confine.h"
#include "launcher/proxy/connection.h"
#include "launcher/proxy/dns.h"
#include "launcher/proxy/forward.h"
#include "launcher/proxy/listener.h"
#include "launcher/proxy/publish.h"
#include "launcher/proxy/refusals.h"
#include "launcher/proxy/resets.h"
#include "launcher/proxy/sockets.h"
#include "launcher/sandbox/process.h"
#include "policy/base/file.h"

#define DRAIN_POLL_MICROSECONDS 5000

typedef struct {
    bool isolated;
    bool connected;
    guint16 proxy_port; /* or 0 */
    guint seed;
} Settings;

static ConnectionConfig http;
static GArray *prepared_patterns; /* of HostPattern: those in force, and more */

static bool take_argument(Settings *settings, const char *word, const char *value, GError **error)
{
    PortPair ports;

    if (g_str_equal(word, "publish"))
        return net_parse_published(value, &ports, error) && publish_port(ports, error);
    if (g_str_equal(word, "proxy"))
        return host_parse_port(value, &settings->proxy_port, error) &&
               (http.upstreams = upstreams_new(environ, error));
    if (g_str_equal(word, "seed")) {
        settings->seed = (guint)g_ascii_strtoull(value, NULL, 10);
        return true;
    }
    if (!g_str_equal(word, "network"))
        return text_fail(error, "wsfs-proxy does not know '%s'; install it with wsfs", word);
    settings->isolated = !g_str_equal(value, "host");
    settings->connected = g_str_equal(value, "connected");
    return true;
}

static bool configure(Settings *settings, int argc, char **argv, GError **error)
{
    if (argc < 3 || argc % 2 == 0)
        return text_fail(error, "wsfs-proxy is started by wsfs; see --net in wsfs(1)");
    for (int i = 1; i < argc; i += 2) {
        if (!take_argument(settings, argv[i], argv[i + 1], error))
            return false;
    }
    http.patterns = g_array_new(FALSE, FALSE, sizeof(HostPattern));
    prepared_patterns = g_array_copy(http.patterns);
    refusals_open(PROTOCOL_JOURNAL_FD);
    return true;
}

static bool join_network(void *settings, GError **error)
{
    return !((Settings *)settings)->isolated || setns(PROTOCOL_NETNS_FD, CLONE_NEWNET) == 0 ||
           text_fail_errno(error, "join the sandbox's network namespace");
}

static bool confine_inside(G_GNUC_UNUSED void *data, GError **error)
{
    return confine_thread(error);
}

static bool enter(Settings *settings, GError **error)
{
    if (setns(PROTOCOL_USERNS_FD, CLONE_NEWUSER) < 0)
        return text_fail_errno(error, "join the sandbox's user namespace");
    if (!side_call(join_network, settings, error) || (settings->connected && !resets_watch(error)))
        return false;
    close(PROTOCOL_USERNS_FD);
    close(PROTOCOL_NETNS_FD);

    /* A change of credentials may clear this signal. If wsfs is dead already, stdin has ended. */
    if (prctl(PR_SET_PDEATHSIG, (long)SIGKILL) < 0)
        return text_fail_errno(error, "tie the proxy to wsfs");
    return side_call(confine_inside, NULL, error) && confine_thread(error);
}

static void serve_http(int client)
{
    connection_serve(&http, client);
}

static bool listen_inside(const Settings *settings, GError **error)
{
    if (settings->connected) {
        publish_automatically(settings->seed);
        return dns_start(error);
    }
    if (!settings->proxy_port)
        return true;

    const ListenerSpec spec = {SIDE_INSIDE, LISTENER_LOOPBACK, settings->proxy_port, 0, serve_http};
    Listener *listener = listener_new(&spec, error);
    if (listener)
        listener_start(listener);
    return listener != NULL;
}

static bool obey(const char *word, const char *value, GError **error)
{
    HostPattern pattern;
    Host target;

    if (g_str_equal(word, "forward"))
        return host_parse(value, &target, error) && forward_prepare(&target, error);
    if (g_str_equal(word, "allow-host"))
        return host_pattern_parse(value, &pattern, error) &&
               g_array_append_val(prepared_patterns, pattern);
    if (g_str_equal(word, "commit")) {
        /* The old list stays: a connection may be reading it. */
        http.patterns = g_array_copy(prepared_patterns);
        forward_commit((guint)g_ascii_strtoull(value, NULL, 10));
        return true;
    }
    g_array_set_size(prepared_patterns, http.patterns->len);
    forward_cancel();
    return true;
}

static void report(const GError *error)
{
    const char *text = error ? error->message : "";

    file_send(STDIN_FILENO, text, strlen(text) + 1);
}

static gboolean take_order(int fd, G_GNUC_UNUSED GIOCondition condition, void *loop)
{
    g_autoptr(GString) text = g_string_new(NULL);
    g_autoptr(GError) error = NULL;
    char next = 1;

    while (next && read(fd, &next, 1) == 1)
        g_string_append_c(text, next);

    g_auto(GStrv) words = g_strsplit(text->str, " ", 2);
    if (next || g_strv_length(words) != 2) {
        g_main_loop_quit(loop);
        return G_SOURCE_REMOVE;
    }
    obey(words[0], words[1], &error);
    report(error);
    return G_SOURCE_CONTINUE;
}

/* It leaves with _exit(), because other threads still use what exit() would tear down. */
int main(int argc, char **argv)
{
    GMainLoop *loop = g_main_loop_new(NULL, FALSE);
    Settings settings = {0};
    GError *error = NULL;

    (void)signal(SIGPIPE, SIG_IGN);
    process_raise_file_limit();
    if (!configure(&settings, argc, argv, &error) || !enter(&settings, &error) ||
        !listen_inside(&settings, &error)) {
        g_printerr("%s\n", error->message);
        _exit(1);
    }
    report(NULL);

    /* Nobody reads stderr from here on, and stdout is /dev/null. */
    dup2(STDOUT_FILENO, STDERR_FILENO);

    /* At a low priority, the end comes only after the last connection and the last refusal. */
    g_unix_fd_add_full(G_PRIORITY_LOW, STDIN_FILENO, G_IO_IN, take_order, loop, NULL);
    g_main_loop_run(loop);
    refusals_close();
    listeners_drain();
    while (settings.connected && sockets_are_sending())
        g_usleep(DRAIN_POLL_MICROSECONDS);
    _exit(0);
}
