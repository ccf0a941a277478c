#include "launcher/sandbox/command.h"

#include <linux/filter.h>
#include <linux/seccomp.h>
#include <poll.h>
#include <sys/prctl.h>
#include <sys/signalfd.h>
#include <sys/wait.h>

#include "launcher/plan/plan.h"
#include "launcher/sandbox/channel.h"
#include "launcher/sandbox/process.h"

#define EXIT_NOT_EXECUTABLE 126
#define EXIT_NOT_FOUND 127

static bool add_filters(const GPtrArray *filters)
{
    for (guint i = 0; filters && i < filters->len; i++) {
        gsize size = 0;
        struct sock_fprog program = {.filter = (void *)g_bytes_get_data(filters->pdata[i], &size)};

        program.len = (unsigned short)(size / sizeof *program.filter);
        if (prctl(PR_SET_SECCOMP, (long)SECCOMP_MODE_FILTER, &program) < 0)
            return false;
    }
    return true;
}

/* Returns only on failure, with the exit status. */
static int execute(const CommandSpec *spec, int channel)
{
    const char *name = spec->argv[0];

    channel_send(channel, MESSAGE_STARTED, 0);
    /* SIGTTOU is still blocked, so a group in the background may take the terminal. */
    if (setpgid(0, 0) < 0 || close_range(3, UINT_MAX, 0) < 0) {
        text_warn("start %s: %s", name, strerror(errno));
        return EXIT_WSFS;
    }
    if (spec->foreground)
        tcsetpgrp(STDIN_FILENO, getpid()); /* fails only if the terminal has hung up */
    sigprocmask(SIG_SETMASK, &spec->mask, NULL);
    environ = spec->environment;
    if (!add_filters(spec->filters)) {
        text_warn("--seccomp: %s", strerror(errno));
        return EXIT_WSFS;
    }
    if (spec->argv0)
        spec->argv[0] = (char *)spec->argv0;
    execvp(name, spec->argv);

    if (errno != ENOENT && errno != ENOTDIR) {
        text_warn("run %s: %s", name, strerror(errno));
        return EXIT_NOT_EXECUTABLE;
    }
    g_autofree char *present = g_find_program_in_path(name);
    text_warn("run %s: %snot found in the sandbox; `wsfs explain` shows what is there", name,
              present ? "its interpreter was " : "");
    return EXIT_NOT_FOUND;
}

bool command_start(Command *command, const CommandSpec *spec, int channel, GError **error)
{
    static const int no_stdio[] = {-1, -1, -1};
    sigset_t all;
    sigset_t child;

    sigemptyset(&child);
    sigaddset(&child, SIGCHLD);
    sigfillset(&all);
    sigprocmask(SIG_SETMASK, &all, NULL);
    *command = (Command){.channel = channel, .signals = signalfd(-1, &child, SFD_CLOEXEC)};
    command->pid = command->signals < 0 ? -1 : fork();
    if (command->pid < 0)
        return text_fail_errno(error, "start %s", spec->argv[0]);
    if (command->pid == 0)
        _exit(execute(spec, channel));

    /*
     * Both sides make the group, since either may run first. Init must not join it: the kernel
     * ends a PID namespace only when every other pid is free, and would wait for that one for ever.
     */
    setpgid(command->pid, command->pid);
    return process_set_stdio(no_stdio, error);
}

/* Returns whether children are left. */
static bool reap(Command *command)
{
    int status;
    pid_t pid;

    while ((pid = waitpid(-1, &status, WNOHANG | WUNTRACED | __WALL)) > 0) {
        if (pid != command->pid || command->exited)
            continue;
        if (WIFSTOPPED(status)) {
            channel_send(command->channel, MESSAGE_STOPPED, WSTOPSIG(status));
        } else {
            command->exited = true;
            command->wait_status = status;
        }
    }
    return pid == 0;
}

static void take_sigchld(Command *command)
{
    struct signalfd_siginfo info;

    if (read(command->signals, &info, sizeof info) == sizeof info)
        reap(command);
}

static bool take_order(const Command *command)
{
    g_auto(Message) order = {0};

    if (!channel_receive(command->channel, &order))
        return false;
    if (order.kind == MESSAGE_SIGNAL_COMMAND)
        kill(command->pid, order.value);
    else if (order.kind == MESSAGE_SIGNAL_GROUP)
        killpg(command->pid, order.value);
    return true;
}

bool command_tend(Command *command, int also)
{
    while (!command->exited) {
        struct pollfd ready[] = {
            {command->channel, POLLIN, 0}, {command->signals, POLLIN, 0}, {also, POLLIN, 0}};

        if (poll(ready, G_N_ELEMENTS(ready), -1) < 0 && errno != EINTR)
            return false;
        if (ready[0].revents && !take_order(command))
            return false;
        if (ready[1].revents)
            take_sigchld(command);
        if (ready[2].revents && !command->exited)
            return true;
    }
    return false;
}

bool command_children_outlast(Command *command, int milliseconds)
{
    gint64 deadline = g_get_monotonic_time() + milliseconds * G_TIME_SPAN_MILLISECOND;

    while (reap(command)) {
        struct pollfd ready = {command->signals, POLLIN, 0};
        gint64 left = (deadline - g_get_monotonic_time()) / G_TIME_SPAN_MILLISECOND;

        if (milliseconds >= 0 && left <= 0)
            return true;
        if (poll(&ready, 1, milliseconds < 0 ? -1 : (int)left) > 0)
            take_sigchld(command);
    }
    return false;
}
