#include "launcher/net/bridge.h"

#include <poll.h>
#include <signal.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include "launcher/net/ports.h"
#include "launcher/net/protocol.h"
#include "launcher/plan/programs.h"
#include "launcher/sandbox/build-config.h"
#include "launcher/sandbox/process.h"

/* How long the proxy may go on delivering after the command has ended. */
#define DRAIN_MS 1000

/* How long a start, and `wsfs allow`, wait for the name of a forwarded host to resolve. */
#define START_LOOKUP_MS "20"
#define ALLOW_LOOKUP_MS "5000"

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

static GStrv proxy_arguments(const char *program, const Plan *plan)
{
    const NetPlan *net = &plan->net;
    const char *own_network = net->connected ? "connected" : "none";
    g_autoptr(GStrvBuilder) arguments = g_strv_builder_new();

    g_strv_builder_add_many(arguments, program, "network", net->isolated ? own_network : "host",
                            NULL);
    add_number(arguments, "seed", g_str_hash(plan->workspace->name) * 1009);
    if (net->proxy_port)
        add_number(arguments, "proxy", net->proxy_port);
    for (guint i = 0; i < net->published->len; i++) {
        PortPair ports = g_array_index(net->published, PortPair, i);
        g_autofree char *value = g_strdup_printf("%u:%u", ports.host, ports.inside);

        g_strv_builder_add_many(arguments, "publish", value, NULL);
    }
    return g_strv_builder_end(arguments);
}

static bool spawn_proxy(Bridge *bridge, GError **error)
{
    static const int targets[] = {PROTOCOL_USERNS_FD, PROTOCOL_NETNS_FD, PROTOCOL_JOURNAL_FD,
                                  PROTOCOL_PORTS_FD};
    g_autofree char *program = programs_find_proxy(error);
    g_auto(Fd) ports = program ? ports_open(bridge->plan->workspace, error) : -1;
    const int sources[] = {bridge->userns_fd, bridge->netns_fd, bridge->journal_fd, ports};
    int pair[2];

    if (ports < 0)
        return false;
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, pair) < 0)
        return text_fail_errno(error, "socketpair");
    bridge->control = pair[0];

    g_auto(Fd) theirs = pair[1];
    g_auto(GStrv) arguments = proxy_arguments(program, bridge->plan);
    g_auto(GStrv) environment = proxy_environment();
    return g_spawn_async_with_pipes_and_fds(
        "/", (const char *const *)arguments, (const char *const *)environment,
        G_SPAWN_DO_NOT_REAP_CHILD | G_SPAWN_STDOUT_TO_DEV_NULL, process_leave_terminal, NULL,
        theirs, -1, theirs, sources, targets, G_N_ELEMENTS(targets), &bridge->pid, NULL, NULL, NULL,
        error);
}

static bool fail_to_start(GError **error)
{
    g_prefix_error(error, "set up the network: ");
    return false;
}

bool bridge_start(Bridge *bridge, GError **error)
{
    return spawn_proxy(bridge, error) || fail_to_start(error);
}

static bool await_answer(const Bridge *bridge, GError **error)
{
    char said[1024] = "";
    size_t size = 0;

    while (size < sizeof said - 1 &&
           TEMP_FAILURE_RETRY(read(bridge->control, &said[size], 1)) == 1) {
        if (said[size] == '\0')
            return size == 0 || text_fail(error, "%s", said);
        size++;
    }
    return text_fail(error, "%s", size > 0 ? g_strstrip(said) : "wsfs-proxy has ended");
}

static bool order(const Bridge *bridge, const char *word, const char *value, GError **error)
{
    g_autofree char *text = g_strconcat(word, " ", value, NULL);

    if (send(bridge->control, text, strlen(text) + 1, MSG_NOSIGNAL) < 0)
        return text_fail_errno(error, "tell wsfs-proxy of %s", text);
    return await_answer(bridge, error);
}

/* `old` may be NULL. */
static bool prepare(const Bridge *bridge, const NetPlan *old, const NetPlan *net, GError **error)
{
    bool ok = true;

    for (guint i = old ? old->hosts->len : 0; ok && i < net->hosts->len; i++)
        ok = order(bridge, "allow-host", ((const Rule *)net->hosts->pdata[i])->value, error);
    for (guint i = 0; ok && i < net->forwarded->len; i++) {
        const Host *target = &g_array_index(net->forwarded, Host, i);
        g_autofree char *text = host_text(target);

        ok = (old && net_plan_forwards(old, target)) || order(bridge, "forward", text, error);
    }
    return ok;
}

bool bridge_finish_start(Bridge *bridge, GError **error)
{
    return (await_answer(bridge, error) && prepare(bridge, NULL, &bridge->plan->net, error) &&
            order(bridge, "commit", START_LOOKUP_MS, error)) ||
           fail_to_start(error);
}

bool bridge_prepare(Bridge *bridge, const NetPlan *old, const NetPlan *wider, GError **error)
{
    if (!bridge->pid && net_plan_needs_bridge(wider) &&
        !(bridge_start(bridge, error) && bridge_finish_start(bridge, error)))
        return false;
    return prepare(bridge, old, wider, error);
}

void bridge_commit(const Bridge *bridge)
{
    if (bridge->pid)
        order(bridge, "commit", ALLOW_LOOKUP_MS, NULL);
}

void bridge_cancel(const Bridge *bridge)
{
    if (bridge->pid)
        order(bridge, "cancel", "-", NULL);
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
        text_warn("wsfs-proxy died (%s), which closed the sandbox's ports and its proxy",
                  strsignal(WTERMSIG(status)));
}

void bridge_stop(Bridge *bridge)
{
    if (bridge->pid > 0)
        end_proxy(bridge);
    if (bridge->control >= 0)
        ports_remove(bridge->plan->workspace);
    fd_clear(&bridge->control);
}
