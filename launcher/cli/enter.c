/* wsfs enter: a command in a sandbox that is already running. */
#include "launcher/cli/subcommand.h"
#include "launcher/sandbox/channel.h"
#include "launcher/store/store.h"
#include "launcher/supervisor/enter_socket.h"
#include "launcher/supervisor/job.h"
#include "launcher/supervisor/relay.h"
#include "launcher/supervisor/streams.h"

static const int stdio[] = {STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO};

/* The sandbox's environment is the run's, but these describe the caller's terminal. */
static GStrv terminal_variables(void)
{
    static const char *const names[] = {"TERM", "COLORTERM"};
    g_autoptr(GStrvBuilder) variables = g_strv_builder_new();

    for (size_t i = 0; i < G_N_ELEMENTS(names); i++)
        if (g_getenv(names[i]))
            g_strv_builder_add_many(variables, names[i], g_getenv(names[i]), NULL);
    return g_strv_builder_end(variables);
}

static void hear_signal(Job *job, Relay *relay)
{
    bool from_kernel;
    int number = job_next_signal(job, &from_kernel);

    if (number == SIGCONT)
        relay_resume(relay);
    if (number == SIGWINCH && relay->master >= 0)
        relay_resize(relay);
    else if (number != 0)
        job_pass_signal(job, number, from_kernel);
}

static void follow_stop(Job *job, Relay *relay, int number)
{
    /* Ctrl-Z went to the sandbox's terminal, and so not through wsfs. */
    job->stop_asked |= relay->master >= 0;
    relay_pause(relay);
    job_command_stopped(job, number);
    relay_resume(relay);
}

/* Returns the command's exit status, or -1. */
static int attend(Job *job, const char *name, GError **error)
{
    g_auto(Relay) relay = {.master = -1};

    for (;;) {
        struct pollfd ready[2 + RELAY_POLL_COUNT] = {{job->channel, POLLIN, 0},
                                                     {job->signals, POLLIN, 0}};
        g_auto(Message) message = {0};

        relay_watch(&relay, ready + 2);
        if (poll(ready, G_N_ELEMENTS(ready), -1) < 0 && errno != EINTR) {
            text_fail_errno(error, "enter %s: wait for the command", name);
            return -1;
        }
        relay_copy(&relay, ready + 2);
        if (ready[1].revents)
            hear_signal(job, &relay);
        if (!ready[0].revents)
            continue;

        if (!channel_receive(job->channel, &message)) {
            text_fail(error, "enter %s: its run has ended, and the command with it", name);
            return -1;
        }
        if (message.kind == MESSAGE_FAILED) {
            text_fail(error, "%s", message.text);
            return -1;
        }
        if (message.kind == MESSAGE_EXITED) {
            relay_end(&relay); /* before the caller's shell can wake and take the terminal */
            return job_exit(job, message.value).status;
        }
        if (message.kind == MESSAGE_STOPPED)
            follow_stop(job, &relay, message.value);
        if (message.kind == MESSAGE_PTY && message.fd_count == 1) {
            relay.master = g_steal_fd(&message.fds[0]);
            job->relayed = true;
            relay_resume(&relay);
        }
    }
}

static void tell_choice(const Workspace *workspace, const GArray *live)
{
    g_autoptr(GString) others = g_string_new(NULL);

    for (guint i = 1; i < live->len; i++)
        g_string_append_printf(others, "%s%d", i > 1 ? ", " : "", g_array_index(live, pid_t, i));
    text_warn("%s has %u runs; joining the newest, process %d (--pid chooses another: %s)",
              workspace->name, live->len, g_array_index(live, pid_t, 0), others->str);
}

static int enter(const Workspace *workspace, pid_t pid, char **command, GError **error)
{
    g_autoptr(GArray) live = g_array_new(FALSE, FALSE, sizeof(pid_t));
    g_auto(Fd) channel = enter_socket_connect(workspace, pid, live, error);

    if (channel < 0)
        return -1;
    if (live->len > 1)
        tell_choice(workspace, live);

    g_auto(GStrv) variables = terminal_variables();
    g_auto(Streams) streams;
    if (!streams_open(&streams, stdio, error))
        return -1;

    g_auto(Job) job;
    if (!job_begin(&job, streams.fds, error) ||
        !enter_socket_send(channel, workspace, variables, command, streams.fds, error))
        return -1;
    job.channel = channel;
    int status = attend(&job, workspace->name, error);
    return streams_finish(&streams, status < 0 ? NULL : error) ? status : -1;
}

static int run_enter(const Options *options, GError **error)
{
    const char *given_pid = options_value(options, "pid");
    guint64 pid = 0;

    if (given_pid && !g_ascii_string_to_unsigned(given_pid, 10, 0, G_MAXINT, &pid, NULL)) {
        text_fail(error, "--pid %s: not a process id", given_pid);
        return -1;
    }
    char **command = options->arguments;
    if (g_strcmp0(*command, "--") == 0)
        command++;
    g_autoptr(Workspace) workspace =
        store_resolve(options->request.workspace, options->request.directory, STORE_PREVIEW, error);
    return workspace ? enter(workspace, (pid_t)pid, command, error) : -1;
}

const Subcommand cmd_enter = {
    .spec.name = "enter",
    .spec.arguments = "NAME [--] [COMMAND...]",
    .spec.summary = "Run a command, or a shell, in a sandbox that is running",
    .spec.details = "It has the run's confinement and environment, and ends when the run does.\n"
                    "The run can signal and debug it, so type no secret there.",
    .spec.takes = TAKES_WORKSPACE | TAKES_NAME | NEEDS_NAME | TAKES_COMMAND,
    .spec.own = {{"pid", 0, "PID", "Join the run of this wsfs process, not the newest"}},
    .run = run_enter,
};
