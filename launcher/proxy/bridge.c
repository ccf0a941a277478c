#include "launcher/proxy/bridge.h"

#include <poll.h>
#include <signal.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include "launcher/plan/programs.h"
#include "launcher/proxy/protocol.h"
#include "launcher/sandbox/build-config.h"
#include "policy/base/fd.h"
#include "policy/base/text.h"

/* How long the proxy may go on delivering after the command has ended. */
#define DRAIN_MS 1000

struct Bridge {
    GPid pid;
    Fd control;
};

/* GIO loads no module, reads no setting and calls no bus. */
static const char *const fixed_environment[] = {
    "GIO_MODULE_DIR=/dev/null",          "GIO_USE_VFS=local",
    "GIO_USE_PROXY_RESOLVER=dummy",      "GIO_USE_NETWORK_MONITOR=netlink",
    "GSETTINGS_BACKEND=memory",          "DBUS_SESSION_BUS_ADDRESS=disabled:",
    "DBUS_SYSTEM_BUS_ADDRESS=disabled:", NULL,
};

static const char *const passed_variables[] = {
    "http_proxy",   "HTTP_PROXY",    "https_proxy",  "HTTPS_PROXY",
    "all_proxy",    "ALL_PROXY",     "no_proxy",     "NO_PROXY",
#if WSFS_SANITIZED
    "ASAN_OPTIONS", "UBSAN_OPTIONS", "TSAN_OPTIONS", "G_SLICE",
#endif
};

static GStrv proxy_environment(void)
{
    GStrv environment = g_strdupv((char **)fixed_environment);

    for (size_t i = 0; i < G_N_ELEMENTS(passed_variables); i++) {
        const char *value = g_getenv(passed_variables[i]);

        if (value)
            environment = g_environ_setenv(environment, passed_variables[i], value, TRUE);
    }
    return environment;
}

static void add_number(GStrvBuilder *arguments, const char *word, unsigned number)
{
    g_autofree char *value = g_strdup_printf("%u", number);

    g_strv_builder_add_many(arguments, word, value, NULL);
}

static GStrv proxy_arguments(const char *program, const NetPlan *net, bool with_journal)
{
    g_autoptr(GStrvBuilder) arguments = g_strv_builder_new();

    g_strv_builder_add(arguments, program);
    if (with_journal)
        add_number(arguments, "journal", PROTOCOL_JOURNAL_FD);
    if (net->proxy_port)
        add_number(arguments, "proxy", net->proxy_port);
    for (guint i = 0; i < net->forwarded->len; i++)
        add_number(arguments, "forward", g_array_index(net->forwarded, guint16, i));
    for (guint i = 0; i < net->published->len; i++)
        add_number(arguments, "publish", g_array_index(net->published, guint16, i));
    for (guint i = 0; i < net->hosts->len; i++) {
        const Rule *rule = net->hosts->pdata[i];

        g_strv_builder_add_many(arguments, "allow-host", rule->value, NULL);
    }
    return g_strv_builder_end(arguments);
}

/* In a session of its own the proxy hears nothing of Ctrl-C and Ctrl-Z. */
static void leave_terminal(G_GNUC_UNUSED void *data)
{
    sigset_t none;

    setsid();
    sigemptyset(&none);
    sigprocmask(SIG_SETMASK, &none, NULL);
}

static bool spawn_proxy(Bridge *bridge, const NetPlan *net, const int sources[3], GError **error)
{
    static const int targets[] = {PROTOCOL_USERNS_FD, PROTOCOL_NETNS_FD, PROTOCOL_JOURNAL_FD};
    bool with_journal = sources[2] >= 0;
    g_autofree char *program = programs_find_proxy(error);
    int pair[2];

    if (!program)
        return false;
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, pair) < 0)
        return text_fail_errno(error, "socketpair");
    bridge->control = pair[0];

    g_auto(Fd) theirs = pair[1];
    g_auto(GStrv) arguments = proxy_arguments(program, net, with_journal);
    g_auto(GStrv) environment = proxy_environment();
    return g_spawn_async_with_pipes_and_fds(
        "/", (const char *const *)arguments, (const char *const *)environment,
        G_SPAWN_DO_NOT_REAP_CHILD | G_SPAWN_STDOUT_TO_DEV_NULL, leave_terminal, NULL, theirs, -1,
        theirs, sources, targets, with_journal ? 3 : 2, &bridge->pid, NULL, NULL, NULL, error);
}

static bool await_ready(const Bridge *bridge, GError **error)
{
    g_autoptr(GString) said = g_string_new(NULL);
    char buffer[512];
    ssize_t count;

    while ((count = TEMP_FAILURE_RETRY(read(bridge->control, buffer, sizeof buffer))) > 0) {
        if (memchr(buffer, PROTOCOL_READY, count))
            return true;
        g_string_append_len(said, buffer, count);
    }
    return text_fail(error, "%s", said->len ? g_strstrip(said->str) : "wsfs-proxy ended at once");
}

Bridge *bridge_start(const NetPlan *net, int userns_fd, int netns_fd, int journal_fd,
                     GError **error)
{
    const int sources[] = {userns_fd, netns_fd, journal_fd};
    g_autoptr(Bridge) bridge = g_new(Bridge, 1);

    *bridge = (Bridge){.control = -1};
    if (!spawn_proxy(bridge, net, sources, error) || !await_ready(bridge, error)) {
        g_prefix_error(error, "set up the network: ");
        return NULL;
    }
    return g_steal_pointer(&bridge);
}

bool bridge_allow(const Bridge *bridge, const char *pattern, GError **error)
{
    if (send(bridge->control, pattern, strlen(pattern) + 1, MSG_NOSIGNAL) < 0)
        return text_fail_errno(error, "tell wsfs-proxy of %s", pattern);
    return await_ready(bridge, error);
}

static void end_proxy(const Bridge *bridge)
{
    struct pollfd ended = {.fd = bridge->control, .events = POLLRDHUP};
    int status = 0;

    shutdown(bridge->control, SHUT_WR);
    bool in_time = poll(&ended, 1, DRAIN_MS) > 0;

    /* While the proxy holds its socket it lives, so the pid is still its own. */
    if (!in_time)
        kill(bridge->pid, SIGKILL);
    if (TEMP_FAILURE_RETRY(waitpid(bridge->pid, &status, 0)) > 0 && in_time && WIFSIGNALED(status))
        text_warn("wsfs-proxy died (%s), which left the sandbox without a network",
                  strsignal(WTERMSIG(status)));
}

void bridge_stop(Bridge *bridge)
{
    if (!bridge)
        return;
    if (bridge->pid > 0)
        end_proxy(bridge);
    fd_clear(&bridge->control);
    g_free(bridge);
}
