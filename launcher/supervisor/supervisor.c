/*
 * The process that the user started. It forks the server and then init, which set themselves up
 * side by side, and stands in for the command until init reports its end.
 */
#include "launcher/supervisor/supervisor.h"

#include <poll.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include "fs/record/journal.h"
#include "launcher/net/bridge.h"
#include "launcher/net/uplink.h"
#include "launcher/sandbox/build-config.h"
#include "launcher/sandbox/channel.h"
#include "launcher/sandbox/init.h"
#include "launcher/sandbox/namespaces.h"
#include "launcher/sandbox/process.h"
#include "launcher/supervisor/allow.h"
#include "launcher/supervisor/enter_socket.h"

#define SERVER_PATIENCE_MILLISECONDS 3000

typedef struct {
    pid_t pid; /* 0 when there is none to wait for */
    Fd channel;
    int wait_status;
} Child;

typedef struct {
    const Plan *plan;
    const ServerHooks *hooks;
    Requests *requests;
    const int *stdio;
    Job *job;
    Child server;
    Child init;
    Fd listener; /* see process_filter_reporting() */
    bool refused_namespace;
    char *enter_path; /* of the socket, or NULL */
    Bridge bridge;
    Uplink *uplink; /* or NULL */
    Allow allow;
    bool exited;
    int wait_status; /* the command's, once it has exited */
} Supervisor;

static bool start_server(Supervisor *self, Fd *for_init, GError **error)
{
    g_auto(Fd) from_init = -1;
    g_auto(Fd) supervisor = -1;

    if (!channel_open(for_init, &from_init, error) ||
        !channel_open(&self->server.channel, &supervisor, error))
        return false;
    self->server.pid = fork();
    if (self->server.pid == 0)
        _exit(serve_main(self->plan, self->hooks, from_init, supervisor));
    return self->server.pid > 0 || text_fail_errno(error, "start the server");
}

static bool start_init(Supervisor *self, int server, GError **error)
{
    g_auto(Fd) supervisor = -1;
    g_auto(Fd) enter_socket = -1;

    if (self->plan->mode != PLAN_SEALED) {
        enter_socket = enter_socket_open(self->plan->workspace, &self->enter_path, error);
        if (enter_socket < 0 || !requests_open(self->requests, error))
            return false;
    }
    if (!channel_open(&self->init.channel, &supervisor, error))
        return false;

    /* The kernel then gives the command's pid as it is known out here. */
    if (setsockopt(self->init.channel, SOL_SOCKET, SO_PASSCRED, &(int){1}, sizeof(int)) < 0)
        return text_fail_errno(error, "set up the channel to the sandbox");

    InitSpec spec = {.plan = self->plan,
                     .stdio = self->stdio,
                     .uid = geteuid(),
                     .gid = getegid(),
                     .mask = self->job->caller_mask,
                     .supervisor = supervisor,
                     .server = server,
                     .enter_socket = enter_socket,
                     .request_socket = self->requests->listener};
    self->job->channel = self->init.channel;
    self->init.pid = namespaces_fork(self->plan->net.isolated, error);
    if (self->init.pid == 0)
        _exit(init_main(&spec));
    return self->init.pid > 0 || process_recommend_doctor(error);
}

static void release_command(Supervisor *self)
{
    bool foreground = !self->plan->no_terminal && job_share_terminal(self->job, self->stdio);

    channel_send(self->init.channel, MESSAGE_START, foreground);
}

static bool start(Supervisor *self, GError **error)
{
    g_auto(Fd) server = -1;

    if (!start_server(self, &server, error) || !start_init(self, server, error) ||
        (self->plan->mode != PLAN_SEALED && !allow_open(&self->allow, &server, error)))
        return false;
    if (!net_plan_needs_bridge(&self->plan->net))
        release_command(self);
    return true;
}

static bool finish_network(Supervisor *self, GError **error)
{
    if (!bridge_finish_start(&self->bridge, error))
        return false;
    release_command(self);
    return true;
}

static bool take_namespaces(Supervisor *self, Message *message, GError **error)
{
    Fd *fds = self->allow.namespaces;

    if (message->fd_count != NAMESPACE_COUNT)
        return text_fail(error, "receive the sandbox's namespaces: too many open files");
    for (size_t i = 0; i < NAMESPACE_COUNT; i++)
        fds[i] = g_steal_fd(&message->fds[i]);
    self->bridge.userns_fd = fds[NAMESPACE_USER];
    self->bridge.netns_fd = fds[NAMESPACE_NET];
    if (!net_plan_needs_bridge(&self->plan->net))
        return true;
    return bridge_start(&self->bridge, error) &&
           (self->plan->net.connected || finish_network(self, error));
}

/* This follows the namespaces, so the device is made while the proxy starts. */
static bool take_uplink(Supervisor *self, Message *message, GError **error)
{
    self->uplink = uplink_new(message, self->plan->net.lan, self->plan->workspace->project, error);
    return self->uplink && finish_network(self, error);
}

/* Returns whether the run goes on. */
static bool hear_init(Supervisor *self, GError **error)
{
    g_auto(Message) message = {0};

    if (!channel_receive(self->init.channel, &message))
        return false;
    switch (message.kind) {
    case MESSAGE_NAMESPACES:
        return take_namespaces(self, &message, error);
    case MESSAGE_UPLINK:
        return take_uplink(self, &message, error);
    case MESSAGE_LISTENER:
        self->listener = message.fd_count == 1 ? g_steal_fd(&message.fds[0]) : -1;
        return self->listener >= 0 ||
               text_fail(error, "receive the filter's listener: too many open files");
    case MESSAGE_STARTED:
        self->job->group = message.sender;
        return true;
    case MESSAGE_STOPPED:
        job_command_stopped(self->job, message.value);
        return true;
    case MESSAGE_EXITED:
        self->exited = true;
        self->wait_status = message.value;
        return false;
    default:
        return text_fail(error, "%s", message.text);
    }
}

/* Returns whether the run goes on. Set-up can hang on a dead mount, so a signal ends it. */
static bool hear_signal(Supervisor *self)
{
    bool from_kernel;
    int number = job_next_signal(self->job, &from_kernel);
    bool started = self->job->group != 0;

    if (number != 0 && !started && job_signal_is_fatal(number)) {
        self->exited = self->job->interrupted = true;
        self->wait_status = W_EXITCODE(0, number);
        return false;
    }
    if (number != 0 && started)
        job_pass_signal(self->job, number, from_kernel);
    return true;
}

static void refuse_namespace(Supervisor *self)
{
    if (!process_refuse_reported(self->listener) || self->refused_namespace)
        return;

    Journal *journal = journal_new(self->hooks->journal_fd, NULL);
    journal_refuse(journal, "unshare", "a user namespace", "guard namespaces", "--nested");
    journal_free(journal);
    self->refused_namespace = true;
}

/* Until the command has exited, a step has failed, or init or the server has gone. */
static void supervise(Supervisor *self, GError **error)
{
    for (bool running = true; running;) {
        struct pollfd ready[6 + UPLINK_POLLS] = {
            {self->init.channel, POLLIN, 0},
            {self->server.channel, POLLIN, 0},
            {self->job->signals, POLLIN, 0},
            {-1, 0, 0},
            {self->listener, POLLIN, 0},
            {self->job->group ? self->allow.listener : -1, POLLIN, 0}};
        /* Init listens before it starts the command. */
        int timeout = self->job->group ? requests_watch(self->requests, &ready[3]) : -1;

        uplink_watch(self->uplink, &ready[6]);
        if (poll(ready, G_N_ELEMENTS(ready), timeout) < 0)
            running = errno == EINTR || text_fail_errno(error, "wait for the sandbox");
        else if (ready[0].revents)
            running = hear_init(self, error);
        else
            running = !ready[1].revents && hear_signal(self);
        if (running && ready[3].revents)
            requests_accept(self->requests);
        if (ready[4].revents & POLLIN)
            refuse_namespace(self);
        if (running && ready[5].revents)
            self->requests->asker.plan = allow_accept(&self->allow, &self->bridge);
        uplink_tend(self->uplink, &ready[6]);
    }
}

/* The server can hang on a dead mount. Once the user has asked wsfs to end, it gets little time. */
static void await_last_word(Supervisor *self)
{
    struct pollfd ready[] = {{self->server.channel, POLLIN, 0}, {self->job->signals, POLLIN, 0}};
    bool hurried = self->job->interrupted;
    bool from_kernel;

    while (!hurried && poll(ready, G_N_ELEMENTS(ready), -1) > 0 && !ready[0].revents) {
        int number = job_next_signal(self->job, &from_kernel);

        hurried = number != 0 && job_signal_is_fatal(number);
    }
    if (hurried && poll(ready, 1, SERVER_PATIENCE_MILLISECONDS) == 0)
        kill(self->server.pid, SIGKILL);
}

static void reap(Child *child)
{
    if (child->pid > 0)
        TEMP_FAILURE_RETRY(waitpid(child->pid, &child->wait_status, 0));
    fd_clear(&child->channel);
}

/*
 * Returns whether the server finished in good order. The sandbox is killed first: threads of a
 * dying server can be blocked on its processes.
 */
static bool shut_down(Supervisor *self, GError **error)
{
    g_auto(Message) last = {0};
    bool answered = false;

    if (self->init.pid > 0)
        kill(self->init.pid, SIGKILL);
    requests_close(self->requests);
    if (self->server.pid > 0)
        shutdown(self->server.channel, SHUT_WR);
    if (self->enter_path)
        unlink(self->enter_path);
    g_free(self->enter_path);
    allow_close(&self->allow);
    bridge_stop(&self->bridge);
    g_clear_pointer(&self->uplink, uplink_free);
    if (self->server.pid > 0) {
        await_last_word(self);
        answered = channel_receive(self->server.channel, &last);
    }
    bool served = answered && last.kind == MESSAGE_SERVED;
    if (served && last.value)
        text_warn(
            "what a program wrote through a mapped file is lost: %s; `wsfs log` names the file",
            strerror(last.value));
    reap(&self->init);
    fd_clear(&self->listener);

    /* The kernel takes longer to free an inotify instance than all the rest of a short run. */
    if (served && !WSFS_SANITIZED)
        self->server.pid = 0;
    reap(&self->server);
    if (served || self->server.pid <= 0)
        return true;
    if (answered)
        return text_fail(error, "%s", last.text);
    g_autofree char *end = process_describe_end(self->server.wait_status);
    return text_fail(error,
                     "the file server %s, so the command was stopped; "
                     "every write that had returned is in its file",
                     end);
}

bool supervisor_run(const Plan *plan, const ServerHooks *hooks, Requests *requests,
                    const int stdio[3], JobExit *exit, GError **error)
{
    g_autoptr(GError) failure = NULL;
    g_auto(Job) job;
    Supervisor self = {.plan = plan,
                       .hooks = hooks,
                       .requests = requests,
                       .stdio = stdio,
                       .job = &job,
                       .allow = ALLOW_INIT(plan, hooks),
                       .bridge = {.plan = plan, .journal_fd = hooks->journal_fd, .control = -1},
                       .server.channel = -1,
                       .init.channel = -1,
                       .listener = -1};

    if (job_begin(&job, stdio, &failure) && start(&self, &failure))
        supervise(&self, &failure);
    /* The server's failure comes first: init's is then only its consequence. */
    if (!shut_down(&self, error))
        return false;
    if (failure) {
        g_propagate_error(error, g_steal_pointer(&failure));
        return false;
    }
    if (!self.exited) {
        g_autofree char *end = process_describe_end(self.init.wait_status);
        return text_fail(error, "the sandbox's init %s, and the command with it", end);
    }
    *exit = job_exit(&job, self.wait_status);
    exit->refused_namespace = self.refused_namespace;
    return true;
}
