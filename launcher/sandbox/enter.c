#include "launcher/sandbox/enter.h"

#include <fcntl.h>
#include <pty.h>
#include <sys/ioctl.h>
#include <sys/socket.h>

#include "launcher/sandbox/channel.h"
#include "launcher/sandbox/command.h"
#include "launcher/sandbox/process.h"
#include "policy/base/file.h"

/* Enters the directory, and fills in arguments and environment, which are never freed. */
static bool read_request(const Plan *plan, int fd, CommandSpec *spec, GError **error)
{
    g_autoptr(GBytes) bytes = NULL;
    g_autofree char *in_link = NULL;
    g_auto(GStrv) variables = NULL;

    if (file_read(fd, G_MAXINT32, &bytes) < 0)
        return text_fail_errno(error, "enter the sandbox: read the request");

    g_autoptr(GVariant) value =
        g_variant_new_from_bytes(G_VARIANT_TYPE(ENTER_REQUEST_TYPE), bytes, FALSE);
    g_variant_get(value, ENTER_REQUEST, &in_link, &variables, &spec->argv);

    /* The caller does not know where this run started. */
    g_autofree char *directory =
        g_build_filename(plan->top, path_below(in_link, plan->workspace->link), NULL);
    spec->environment = g_environ_setenv(g_strdupv(plan->environment), "PWD", directory, TRUE);
    for (char **name = variables; name[0] && name[1]; name += 2)
        spec->environment = g_environ_setenv(spec->environment, name[0], name[1], TRUE);
    if (!spec->argv[0]) {
        const char *shell = g_environ_getenv(spec->environment, "SHELL");

        g_free(spec->argv);
        spec->argv = g_strsplit(shell && access(shell, X_OK) == 0 ? shell : "/bin/sh", "\n", 1);
    }
    return (setsid() >= 0 && chdir(directory) == 0) ||
           text_fail_errno(error, "start in %s", directory);
}

/*
 * The caller's own terminal belongs to another session, so job control cannot work on it. This puts
 * a new one, set up alike, in its place, and sends the master out to be relayed.
 */
static bool use_new_terminal(int channel, const int stdio[3], GError **error)
{
    g_auto(Fd) master = -1;
    g_auto(Fd) slave = -1;
    struct termios modes;
    struct winsize size;

    if (tcgetattr(stdio[0], &modes) < 0 || ioctl(stdio[0], TIOCGWINSZ, &size) < 0 ||
        openpty(&master, &slave, NULL, &modes, &size) < 0 || ioctl(slave, TIOCSCTTY, 0) < 0)
        return text_fail_errno(error, "make a terminal in the sandbox");
    const int streams[] = {slave, slave, isatty(stdio[2]) ? slave : stdio[2]};
    return process_set_stdio(streams, error) &&
           channel_send_fds(channel, MESSAGE_PTY, 0, &master, 1, error);
}

static bool is_same_user(int channel)
{
    struct ucred peer;
    socklen_t size = sizeof peer;

    return getsockopt(channel, SOL_SOCKET, SO_PEERCRED, &peer, &size) == 0 && peer.uid == geteuid();
}

static bool start(const Plan *plan, int channel, Command *command, GError **error)
{
    g_auto(Message) message = {0};
    CommandSpec spec = {.filters = plan->filters};

    if (!process_close_others(&channel, 1, error))
        return false;
    if (!channel_receive(channel, &message) || !is_same_user(channel))
        return text_fail(error, "enter the sandbox: it belongs to another user");
    if (message.kind != MESSAGE_ENTER || message.value != ENTER_PROTOCOL || message.fd_count != 4)
        return text_fail(error, "enter the sandbox: another version of wsfs started it");
    if (!read_request(plan, message.fds[3], &spec, error))
        return false;

    spec.foreground = isatty(message.fds[0]) && isatty(message.fds[1]);
    /* What the run's caller ignored, as under nohup, is nothing to this command. */
    for (int number = 1; number < NSIG; number++)
        (void)signal(number, SIG_DFL);
    sigemptyset(&spec.mask);
    return (spec.foreground ? use_new_terminal(channel, message.fds, error)
                            : process_set_stdio(message.fds, error)) &&
           command_start(command, &spec, channel, error);
}

static int enter_main(const Plan *plan, int channel)
{
    g_autoptr(GError) error = NULL;
    Command command = {.signals = -1};

    if (!start(plan, channel, &command, &error)) {
        channel_send_error(channel, error);
        return 1;
    }
    command_tend(&command, -1);
    if (command.exited)
        channel_send(channel, MESSAGE_EXITED, command.wait_status);
    else
        killpg(command.pid, SIGKILL);
    return 0;
}

void enter_accept(const Plan *plan, int enter_socket)
{
    g_auto(Fd) channel = accept4(enter_socket, NULL, NULL, SOCK_CLOEXEC);
    g_autoptr(GError) error = NULL;

    if (channel < 0)
        return;
    pid_t pid = fork();
    if (pid == 0)
        _exit(enter_main(plan, channel));
    if (pid < 0) {
        text_fail_errno(&error, "start a process in the sandbox");
        channel_send_error(channel, error);
    }
}
