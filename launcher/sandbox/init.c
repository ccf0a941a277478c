#include "launcher/sandbox/init.h"

#include <fcntl.h>
#include <sched.h>
#include <sys/ioctl.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/un.h>

#include "launcher/sandbox/channel.h"
#include "launcher/sandbox/command.h"
#include "launcher/sandbox/enter.h"
#include "launcher/sandbox/graft.h"
#include "launcher/sandbox/landlock.h"
#include "launcher/sandbox/namespaces.h"
#include "launcher/sandbox/process.h"
#include "launcher/sandbox/root.h"
#include "launcher/sandbox/tree.h"

#define GRACE_MILLISECONDS 1000

static bool shed(const InitSpec *spec, GError **error)
{
    const int keep[] = {spec->supervisor, spec->server, spec->enter_socket, spec->request_socket};

    /* Had the supervisor died before this, its channel would hang up before the command starts. */
    if (prctl(PR_SET_PDEATHSIG, SIGKILL) < 0)
        return text_fail_errno(error, "tie the sandbox's life to wsfs");
    return process_set_stdio(spec->stdio, error) &&
           process_close_others(keep, G_N_ELEMENTS(keep), error);
}

static bool set_up_network(const InitSpec *spec, GError **error)
{
    static const char *const paths[] = {[NAMESPACE_USER] = "/proc/self/ns/user",
                                        [NAMESPACE_NET] = "/proc/self/ns/net",
                                        [NAMESPACE_MOUNT] = "/proc/self/ns/mnt",
                                        [NAMESPACE_PID] = "/proc/self/ns/pid"};
    g_auto(Message) own = {0};

    if (spec->plan->net.isolated && !namespaces_set_up_network(error))
        return false;
    for (; own.fd_count < NAMESPACE_COUNT; own.fd_count++)
        if ((own.fds[own.fd_count] = open(paths[own.fd_count], O_RDONLY | O_CLOEXEC)) < 0)
            return text_fail_errno(error, "open the sandbox's namespaces");
    return channel_send_fds(spec->supervisor, MESSAGE_NAMESPACES, 0, own.fds, own.fd_count,
                            error) &&
           (!spec->plan->net.connected || namespaces_send_uplink(spec->supervisor, error));
}

static const char *find_terminal(void)
{
    const char *name = NULL;

    for (int fd = 0; fd < 3 && !name; fd++)
        name = ttyname(fd);
    return name;
}

static bool leave_terminal(GError **error)
{
    g_auto(Fd) terminal = open("/dev/tty", O_RDONLY | O_NONBLOCK | O_CLOEXEC);

    return terminal < 0 || ioctl(terminal, TIOCNOTTY) == 0 ||
           text_fail_errno(error, "give up the terminal");
}

/* The last name that is made in the root. */
static bool listen_for_requests(int socket, GError **error)
{
    static const struct sockaddr_un address = {AF_UNIX, PLAN_SOCKET};
    g_auto(Fd) fd = socket;

    if (fd >= 0 && (bind(fd, (const struct sockaddr *)&address, sizeof address) < 0 ||
                    chmod(PLAN_SOCKET, 0600) < 0 || listen(fd, SOMAXCONN) < 0))
        return text_fail_errno(error, "listen on %s", PLAN_SOCKET);
    return true;
}

static bool build(const InitSpec *spec, GError **error)
{
    g_auto(Fd) view =
        namespaces_map_ids(spec->uid, spec->gid, error) ? root_mount_view(spec->server, error) : -1;

    if (view < 0)
        return process_recommend_doctor(error);
    return set_up_network(spec, error) && root_enter(spec->plan, view, find_terminal(), error) &&
           listen_for_requests(spec->request_socket, error) && root_seal(error) &&
           (!spec->plan->no_terminal || leave_terminal(error));
}

static bool grant(const Landlock *landlock, const char *path, LandlockGrant what, GError **error)
{
    g_auto(Fd) fd = open(path, O_PATH | O_NOFOLLOW | O_CLOEXEC);

    return fd < 0 ? text_fail_errno(error, "open %s", path)
                  : landlock_grant(landlock, fd, what, error);
}

/* The view passes on no socket, but a plain bind such as /opt would. */
static bool keep_sockets_away(const Plan *plan, GError **error)
{
    g_auto(Landlock) landlock = {.ruleset = -1};
    bool done =
        landlock_begin(&landlock, plan->nested ? LANDLOCK_ONLY_SCOPES : LANDLOCK_HOST_SOCKETS,
                       error) &&
        grant(&landlock, "/", LANDLOCK_MOVE, error) &&
        (plan->mode == PLAN_SEALED || grant(&landlock, PLAN_SOCKET, LANDLOCK_CONNECT, error));

    for (guint i = 0; done && i < plan->mounts->len; i++) {
        const PlanMount *mount = plan->mounts->pdata[i];

        done =
            mount->kind != MOUNT_SOCKET || grant(&landlock, mount->target, LANDLOCK_CONNECT, error);
    }
    return done && landlock_enforce(&landlock, error);
}

static bool filter(const InitSpec *spec, GError **error)
{
    /* Elsewhere the gate sees to that, and the filter would break bubblewrap. */
    if (spec->uid == 0 && policy_native_trees(spec->plan->policy)->len > 0 &&
        !process_filter(FILTER_ROOT, error))
        return false;

    /* Init keeps it open too, or a filter of the command's could bring a listener of its own. */
    Fd listener = spec->plan->nested ? -1 : process_filter_reporting();

    if (listener >= 0)
        return channel_send_fds(spec->supervisor, MESSAGE_LISTENER, 0, &listener, 1, error);
    return process_filter(spec->plan->nested ? FILTER_NESTED : FILTER_COMMAND, error);
}

static bool confine(const InitSpec *spec, GError **error)
{
    if (spec->plan->own_cgroup && unshare(CLONE_NEWCGROUP) < 0)
        return text_fail_errno(error, "create a cgroup namespace");
    if (spec->plan->nested && geteuid() == 0 && !namespaces_rename_root(error))
        return false;
    return process_conceal("wsfs-init", error) && process_drop_privileges(error) &&
           keep_sockets_away(spec->plan, error) && filter(spec, error);
}

static bool start(const InitSpec *spec, Command *command, GError **error)
{
    const Plan *plan = spec->plan;
    g_auto(Message) order = {0};

    if (chdir(plan->cwd) < 0)
        return text_fail_errno(error, "start in %s", plan->cwd);
    if (!channel_receive(spec->supervisor, &order) || order.kind != MESSAGE_START)
        return text_fail(error, "start the command: wsfs has gone");

    CommandSpec what = {plan->command,    plan->environment, spec->mask,
                        order.value != 0, plan->filters,     plan->argv0};
    return command_start(command, &what, spec->supervisor, error);
}

static void end_the_rest(Command *command)
{
    if (!command_children_outlast(command, 0))
        return;
    kill(-1, SIGTERM);
    kill(-1, SIGCONT);
    if (!command_children_outlast(command, GRACE_MILLISECONDS))
        return;
    kill(-1, SIGKILL);
    command_children_outlast(command, -1);
}

int init_main(const InitSpec *spec)
{
    g_autoptr(GError) error = NULL;
    Command command = {.signals = -1};

    if (!shed(spec, &error) || !build(spec, &error) || !confine(spec, &error) ||
        !start(spec, &command, &error)) {
        channel_send_error(spec->supervisor, error);
        return 1;
    }
    while (command_tend(&command, spec->enter_socket))
        enter_accept(spec->plan, spec->enter_socket);
    if (!command.exited)
        return 1;
    end_the_rest(&command);
    channel_send(spec->supervisor, MESSAGE_EXITED, command.wait_status);
    return 0;
}
