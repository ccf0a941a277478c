#include "launcher/supervisor/allow.h"

#include <poll.h>
#include <signal.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include "launcher/plan/grants.h"
#include "launcher/sandbox/channel.h"
#include "launcher/supervisor/enter_socket.h"

#define PATIENCE_MILLISECONDS 10000
#define PATIENCE_AT_END_MILLISECONDS 3000

typedef struct {
    pid_t pid;  /* 0 for the first, which the supervisor ends */
    Fd rules;   /* see serve_main() */
    Fd channel; /* it serves until this hangs up */
} Server;

/* The same sockets as for `wsfs enter`, in a directory of their own. */
static Workspace with_own_sockets(const Workspace *workspace)
{
    Workspace copy = *workspace;

    copy.socket_dir = store_intern(g_strconcat(workspace->socket_dir, "-allow", NULL));
    return copy;
}

bool allow_open(Allow *allow, Fd *first_server, GError **error)
{
    const Workspace place = with_own_sockets(allow->plan->workspace);
    const Server first = {0, g_steal_fd(first_server), -1};

    allow->servers = g_array_new(FALSE, FALSE, sizeof(Server));
    g_array_append_val(allow->servers, first);
    if (store_make_dir(place.socket_dir, error))
        allow->listener = enter_socket_open(&place, &allow->path, error);
    return allow->listener >= 0;
}

/* With its NUL, so that no packet is empty. */
static bool ask(int channel, const char *text, const char *whom, int milliseconds, GError **error)
{
    g_auto(Message) answer = {0};

    if (send(channel, text, strlen(text) + 1, MSG_NOSIGNAL) < 0 ||
        poll(&(struct pollfd){channel, POLLIN, 0}, 1, milliseconds) <= 0 ||
        !channel_receive(channel, &answer))
        return text_fail(error, "allow: %s gave no answer", whom);
    return answer.kind == MESSAGE_EXITED || text_fail(error, "%s", answer.text);
}

static bool tell_servers(const Allow *allow, const char *text, GError **error)
{
    for (guint i = 0; i < allow->servers->len; i++)
        if (!ask(g_array_index(allow->servers, Server, i).rules, text, "the file server",
                 PATIENCE_MILLISECONDS, error))
            return false;
    return true;
}

static void end_server(Server *server)
{
    fd_clear(&server->rules);
    if (server->pid > 0) {
        struct pollfd gone = {server->channel, POLLRDHUP, 0};

        shutdown(server->channel, SHUT_WR);
        if (poll(&gone, 1, PATIENCE_AT_END_MILLISECONDS) <= 0)
            kill(server->pid, SIGKILL);
        TEMP_FAILURE_RETRY(waitpid(server->pid, NULL, 0));
    }
    fd_clear(&server->channel);
}

/* It gets its view from the graft, as the first did from init. */
static bool add_server(Allow *allow, const Plan *wider, const Graft *graft, GError **error)
{
    Server server = {-1, -1, -1};
    ServerHooks hooks = *allow->hooks;
    g_auto(Fd) rules = -1;
    g_auto(Fd) channel = -1;

    if (allow->servers->len > ALLOW_SERVER_LIMIT)
        return text_fail(error,
                         "allow: the run has taken paths %u times; use --save and restart it",
                         ALLOW_SERVER_LIMIT);
    if (channel_open(&server.rules, &rules, error) &&
        channel_open(&server.channel, &channel, error) && (server.pid = fork()) < 0)
        text_fail_errno(error, "start a server");
    hooks.is_further = true;
    if (server.pid == 0)
        _exit(serve_main(wider, &hooks, rules, channel));
    fd_clear(&rules);
    fd_clear(&channel);

    if (server.pid < 0 || !graft_view(graft, allow->namespaces, server.rules, error)) {
        end_server(&server);
        return false;
    }
    g_array_append_val(allow->servers, server);
    return true;
}

static bool has_host(const Plan *wider, guint first)
{
    for (guint i = first; i < wider->rules->len; i++)
        if (((const Rule *)wider->rules->pdata[i])->verb == RULE_ALLOW_HOST)
            return true;
    return false;
}

static bool widen(Allow *allow, const char *lines, Bridge *bridge, GError **error)
{
    const Plan *old = allow->wider ?: allow->plan;
    g_autofree char *text = g_strconcat(allow->text ?: "", lines, NULL);

    if (strlen(text) >= WIDEN_TEXT_LIMIT)
        return text_fail(error, "allow: a run takes at most %zu KiB of rules in this way",
                         WIDEN_TEXT_LIMIT / 1024);
    g_autoptr(WiderPlan) wider = widen_plan(allow->plan, text, error);
    if (!wider || !widen_check_skipped(wider, old->rules->len, error))
        return false;
    /* Programs find the proxy by variables, which cannot be set in a running process. */
    if (old->net.isolated && !old->net.connected && !old->net.proxy_port &&
        has_host(wider, old->rules->len))
        return text_fail(error, "allow --allow-host: the run has no network to widen; start it "
                                "with --allow-host or --net profile");

    /* A mount cannot be taken back, so it is the last step that can fail. */
    g_auto(Graft) graft = widen_graft(old, wider);
    if (!bridge_prepare(bridge, &old->net, &wider->net, error) ||
        !grants_record(wider, allow->hooks->run, error) || !tell_servers(allow, text, error) ||
        (graft.views->len + graft.symlinks->len > 0 && !add_server(allow, wider, &graft, error))) {
        tell_servers(allow, allow->text ?: "", NULL);
        bridge_cancel(bridge);
        return false;
    }
    bridge_commit(bridge);
    g_clear_pointer(&allow->wider, widen_free);
    g_free(allow->text);
    allow->wider = g_steal_pointer(&wider);
    allow->text = g_steal_pointer(&text);
    return true;
}

const Plan *allow_accept(Allow *allow, Bridge *bridge)
{
    g_auto(Fd) connection = accept4(allow->listener, NULL, NULL, SOCK_CLOEXEC);
    g_autofree char *lines = g_malloc0(WIDEN_TEXT_LIMIT + 1);
    g_autoptr(GError) error = NULL;

    /* A connection that only tests whether the run is live says nothing. */
    if (connection >= 0 && poll(&(struct pollfd){connection, POLLIN, 0}, 1, 1000) > 0 &&
        read(connection, lines, WIDEN_TEXT_LIMIT) > 0) {
        if (widen(allow, lines, bridge, &error))
            channel_send(connection, MESSAGE_EXITED, 0);
        else
            channel_send_error(connection, error);
    }
    return allow->wider ?: allow->plan;
}

void allow_close(Allow *allow)
{
    if (allow->path)
        unlink(allow->path);
    fd_clear(&allow->listener);
    for (size_t i = 0; i < NAMESPACE_COUNT; i++)
        fd_clear(&allow->namespaces[i]);
    for (guint i = 0; allow->servers && i < allow->servers->len; i++)
        end_server(&g_array_index(allow->servers, Server, i));
    g_clear_pointer(&allow->servers, g_array_unref);
    g_clear_pointer(&allow->wider, widen_free);
    g_free(allow->path);
    g_free(allow->text);
}

int allow_send(const Workspace *workspace, const char *text, GError **error)
{
    const Workspace place = with_own_sockets(workspace);
    g_autoptr(GArray) live = g_array_new(FALSE, FALSE, sizeof(pid_t));
    int count = 0;

    fd_clear(&(Fd){enter_socket_connect(&place, 0, live, NULL)});
    for (guint i = 0; i < live->len; i++) {
        g_autoptr(GArray) found = g_array_new(FALSE, FALSE, sizeof(pid_t));
        g_auto(Fd) run = enter_socket_connect(&place, g_array_index(live, pid_t, i), found, NULL);

        if (run >= 0 &&
            !ask(run, text, "the run, which may be stopped,", 3 * PATIENCE_MILLISECONDS, error))
            return -1;
        count += run >= 0;
    }
    return count;
}
