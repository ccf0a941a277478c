#include "launcher/sandbox/client.h"

#include <poll.h>
#include <signal.h>
#include <sys/socket.h>
#include <sys/un.h>

#include "launcher/plan/plan.h"
#include "launcher/sandbox/channel.h"
#include "policy/base/file.h"

/* Each has a thread, so that a full pipe in one direction does not hold up the other. */
typedef struct {
    int from;
    int to;
    Fd pipe; /* the one of the two that leads to the handler */
} Flow;

/* Returns the errno of a failed write. When our reader leaves, the handler sees its own leave. */
static void *carry(void *data)
{
    g_autofree Flow *flow = data;
    g_auto(Fd) pipe = flow->pipe;
    struct pollfd ready[] = {{flow->from, POLLIN, 0}, {flow->to, 0, 0}};
    char chunk[64 * 1024];
    ssize_t size;

    while (TEMP_FAILURE_RETRY(poll(ready, G_N_ELEMENTS(ready), -1)) > 0 && !ready[1].revents &&
           (size = read(flow->from, chunk, sizeof chunk)) > 0)
        if (file_send(flow->to, chunk, size) < 0)
            return GINT_TO_POINTER(errno == EPIPE ? 0 : errno);
    return NULL;
}

static GThread *start_flow(int from, int to, Fd *pipe)
{
    const Flow flow = {from, to, g_steal_fd(pipe)};

    return g_thread_new(NULL, carry, g_memdup2(&flow, sizeof flow));
}

static bool relay(Fd pipes[3], int input, GError **error)
{
    if (input >= 0)
        g_thread_unref(start_flow(input, pipes[0], &pipes[0]));
    fd_clear(&pipes[0]);

    GThread *out = start_flow(pipes[1], STDOUT_FILENO, &pipes[1]);
    GThread *err = start_flow(pipes[2], STDERR_FILENO, &pipes[2]);
    g_thread_join(err);
    errno = GPOINTER_TO_INT(g_thread_join(out));
    return errno == 0 || text_fail_errno(error, "write to standard output");
}

static Fd send_request(const Request *request, GError **error)
{
    static const struct sockaddr_un address = {AF_UNIX, PLAN_SOCKET};
    g_autoptr(GString) packet = request_encode(request);
    g_auto(Fd) fd = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0);

    if (packet->len > REQUEST_SIZE_LIMIT)
        text_fail(error, "%s: the request is larger than %zu KiB", request->words[0],
                  REQUEST_SIZE_LIMIT / 1024);
    else if (fd < 0 || connect(fd, (const struct sockaddr *)&address, sizeof address) < 0 ||
             send(fd, packet->str, packet->len, 0) < 0)
        text_fail_errno(error, "%s: ask wsfs outside by %s", request->words[0], PLAN_SOCKET);
    else
        return g_steal_fd(&fd);
    return -1;
}

int client_ask(const Request *request, int input, GError **error)
{
    (void)signal(SIGPIPE, SIG_IGN);
    g_auto(Fd) connection = send_request(request, error);

    while (connection >= 0) {
        g_auto(Message) message = {0};

        if (!channel_receive(connection, &message))
            text_fail(error, "%s: wsfs outside gave no answer", request->words[0]);
        else if (message.kind == MESSAGE_EXITED)
            return message.value;
        else if (message.kind == MESSAGE_FAILED)
            text_fail(error, "%s", message.text);
        else if (message.fd_count != 3)
            text_fail(error, "%s: receive the answer: too many open files", request->words[0]);
        else if (relay(message.fds, input, error))
            continue;
        break;
    }
    return -1;
}
