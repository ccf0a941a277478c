#include "launcher/supervisor/requests.h"

#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include "launcher/sandbox/channel.h"
#include "launcher/sandbox/process.h"

#define COST (G_USEC_PER_SEC / REQUESTS_PER_SECOND)
#define PATIENCE_SECONDS 5

bool requests_open(Requests *requests, GError **error)
{
    requests->listener = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    return requests->listener >= 0 || text_fail_errno(error, "make the socket for requests");
}

static bool detach(const Asker *asker, int connection, GError **error)
{
    static const int no_stdio[] = {-1, -1, -1};
    const int keep[] = {connection, asker->journal_fd};

    if (setsid() < 0 || prctl(PR_SET_PDEATHSIG, SIGKILL) < 0 || getppid() != asker->supervisor ||
        prctl(PR_SET_NAME, "wsfs-request") < 0)
        return text_fail_errno(error, "start a process for the request");
    return process_close_others(keep, G_N_ELEMENTS(keep), error) &&
           process_set_stdio(no_stdio, error);
}

/* recv() has no room for descriptors, so the kernel drops any that come along. */
static bool receive(int connection, Request *request, GError **error)
{
    const struct timeval patience = {.tv_sec = PATIENCE_SECONDS};
    g_autofree char *packet = g_malloc(REQUEST_SIZE_LIMIT + 1);
    ssize_t size = setsockopt(connection, SOL_SOCKET, SO_RCVTIMEO, &patience, sizeof patience) < 0
                       ? -1
                       : recv(connection, packet, REQUEST_SIZE_LIMIT + 1, 0);

    return size < 0 ? text_fail_errno(error, "read the request")
                    : request_parse(packet, size, request, error);
}

/* From here on, whatever happens on the connection ends the work: the asker has no more to say. */
static bool follow_asker(int connection, GError **error)
{
    sigset_t none;

    /* What the run's caller ignored, as under nohup, is nothing to a request. */
    for (int number = 1; number < NSIG; number++)
        (void)signal(number, SIG_DFL);
    sigemptyset(&none);
    sigprocmask(SIG_SETMASK, &none, NULL);
    if (fcntl(connection, F_SETOWN, -getpid()) < 0 || fcntl(connection, F_SETSIG, SIGTERM) < 0 ||
        fcntl(connection, F_SETFL, O_ASYNC | O_NONBLOCK) < 0)
        return text_fail_errno(error, "watch the asker");
    return true;
}

static bool open_pipe(Fd *read_end, Fd *write_end)
{
    int ends[2];

    if (pipe2(ends, O_CLOEXEC) < 0)
        return false;
    *read_end = ends[0];
    *write_end = ends[1];
    return true;
}

/* Only a shared pipe keeps the order of stdout and stderr. */
static bool connect_streams(int connection, bool merged, GError **error)
{
    g_auto(Message) ours = {.fds = {-1, -1, -1}, .fd_count = 3};
    g_auto(Message) theirs = {.fds = {-1, -1, -1}, .fd_count = 3};

    if (!open_pipe(&ours.fds[0], &theirs.fds[0]) || !open_pipe(&theirs.fds[1], &ours.fds[1]) ||
        !open_pipe(&theirs.fds[2], &ours.fds[2]))
        return text_fail_errno(error, "make pipes for the request");

    const int stdio[] = {ours.fds[0], ours.fds[1], ours.fds[merged ? 1 : 2]};
    return process_set_stdio(stdio, error) &&
           channel_send_fds(connection, MESSAGE_STREAMS, 0, theirs.fds, theirs.fd_count, error);
}

static void answer(RequestHandler handler, const Asker *asker, int connection)
{
    g_autoptr(GError) error = NULL;
    g_auto(Request) request = {0};
    int status = -1;

    if (detach(asker, connection, &error) && receive(connection, &request, &error) &&
        follow_asker(connection, &error) && connect_streams(connection, request.merged, &error))
        status = handler(asker, &request, &error);
    fflush(stdout);
    if (status < 0)
        channel_send_error(connection, error);
    else
        channel_send(connection, MESSAGE_EXITED, status);
}

/* Until it is reaped, the child's pid is still that of its group. It may not have made that yet. */
static void end_child(pid_t pid)
{
    kill(pid, SIGKILL);
    killpg(pid, SIGKILL);
    TEMP_FAILURE_RETRY(waitpid(pid, NULL, 0));
}

static void reap(Requests *requests)
{
    for (unsigned i = requests->count; i-- > 0;) {
        siginfo_t ended = {0};

        waitid(P_PID, requests->children[i], &ended, WEXITED | WNOHANG | WNOWAIT);
        if (ended.si_pid == 0)
            continue;
        end_child(requests->children[i]);
        requests->children[i] = requests->children[--requests->count];
    }
}

int requests_watch(Requests *requests, struct pollfd *ready)
{
    reap(requests);

    bool busy = requests->count == REQUESTS_AT_ONCE ||
                requests->paid_until > g_get_monotonic_time() + (gint64)REQUESTS_BURST * COST;
    *ready = (struct pollfd){busy ? -1 : requests->listener, POLLIN, 0};
    if (busy)
        return COST / 1000;
    return requests->count > 0 ? 1000 : -1; /* to reap them */
}

void requests_accept(Requests *requests)
{
    g_auto(Fd) connection = accept4(requests->listener, NULL, NULL, SOCK_CLOEXEC);
    pid_t pid = connection < 0 ? -1 : fork();

    if (pid == 0) {
        answer(requests->handler, &requests->asker, connection);
        _exit(0);
    }
    if (pid > 0)
        requests->children[requests->count++] = pid;
    requests->paid_until = MAX(requests->paid_until, g_get_monotonic_time()) + COST;
}

void requests_close(Requests *requests)
{
    fd_clear(&requests->listener);
    while (requests->count > 0)
        end_child(requests->children[--requests->count]);
}
