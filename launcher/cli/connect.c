/* wsfs connect: a tunnel through the sandbox's proxy, for ssh's ProxyCommand. */
#include <netinet/in.h>
#include <signal.h>
#include <string.h>
#include <sys/socket.h>

#include "launcher/cli/subcommand.h"
#include "launcher/plan/host.h"
#include "policy/base/file.h"
#include "policy/base/text.h"

#define HEAD_LIMIT 4096

static Fd dial_proxy(GError **error)
{
    static const char prefix[] = "http://127.0.0.1:";
    const char *url = g_getenv("https_proxy");
    struct sockaddr_in address = {.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
    guint16 port = 0;

    if (!url || !g_str_has_prefix(url, prefix) ||
        !host_parse_port(url + strlen(prefix), &port, NULL)) {
        text_fail(error,
                  "connect: $https_proxy does not name the proxy of a sandbox with --allow-host");
        return -1;
    }
    address.sin_port = htons(port);

    g_auto(Fd) fd = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
    if (fd < 0 || connect(fd, (const struct sockaddr *)&address, sizeof address) < 0) {
        text_fail_errno(error, "connect to the proxy at %s", url);
        return -1;
    }
    return g_steal_fd(&fd);
}

/* The head is read by the byte, because the server's first words follow it at once. */
static bool open_tunnel(int proxy, const Host *target, GError **error)
{
    g_autofree char *name = host_text(target);
    g_autofree char *request =
        g_strdup_printf("CONNECT %s HTTP/1.1\r\nHost: %s\r\n\r\n", name, name);
    g_autoptr(GString) head = g_string_new(NULL);
    char byte;

    file_send(proxy, request, strlen(request));
    while (!g_str_has_suffix(head->str, "\r\n\r\n") && head->len < HEAD_LIMIT &&
           read(proxy, &byte, 1) == 1)
        g_string_append_c(head, byte);
    return g_str_has_prefix(head->str, "HTTP/1.1 200 ") ||
           text_fail(error, "connect to %s: %.*s", name, (int)strcspn(head->str, "\r"), head->str);
}

static bool copy(int from, int to)
{
    char buffer[64 * 1024];
    ssize_t count;

    while ((count = TEMP_FAILURE_RETRY(read(from, buffer, sizeof buffer))) > 0)
        if (file_send(to, buffer, count) < 0)
            return false;
    return count == 0;
}

static void *send_input(void *data)
{
    int proxy = GPOINTER_TO_INT(data);

    copy(STDIN_FILENO, proxy);
    shutdown(proxy, SHUT_WR);
    return NULL;
}

static int run_connect(const Options *options, GError **error)
{
    char *const *words = options->arguments;
    g_autoptr(GError) cause = NULL;
    guint16 port = 0;
    Host target;

    if (g_strv_length(options->arguments) != 2 || !host_parse_port(words[1], &port, &cause) ||
        !host_init(&target, words[0], port, &cause)) {
        text_fail(error, "connect: %s; see 'wsfs connect --help'",
                  cause ? cause->message : "expected HOST PORT");
        return -1;
    }

    /* It stays open until the process ends, as the thread may still be writing. */
    int proxy = dial_proxy(error);
    if (proxy < 0 || !open_tunnel(proxy, &target, error))
        return -1;
    (void)signal(SIGPIPE, SIG_IGN);

    g_autoptr(GThread) sender = g_thread_try_new(NULL, send_input, GINT_TO_POINTER(proxy), error);
    return !sender ? -1 : copy(proxy, STDOUT_FILENO) ? 0 : 1;
}

const Subcommand cmd_connect = {
    .spec.name = "connect",
    .spec.arguments = "HOST PORT",
    .spec.summary = "Inside, join standard input and output to an allowed host",
    .spec.takes = TAKES_MANY,
    .is_local = true,
    .run = run_connect,
};
