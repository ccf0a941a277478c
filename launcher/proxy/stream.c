#include "launcher/proxy/stream.h"

#include <fcntl.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <stdatomic.h>
#include <string.h>
#include <sys/socket.h>

#include "policy/base/fd.h"

#define BUFFER_SIZE ((size_t)64 * 1024)

/* Pipes count against a quota that all of the user's processes share. */
#define PIPE_SIZE (512 * 1024)

/* How long one end of a broken connection has to read what the other said last. */
#define FLUSH_SECONDS 10
#define KEEPALIVE_SECONDS 60

static atomic_int spare_pipes = STREAM_PIPE_DESCRIPTORS / 2;

gint64 stream_deadline(int seconds)
{
    return g_get_monotonic_time() + seconds * G_TIME_SPAN_SECOND;
}

static ssize_t receive(int fd, void *buffer, size_t size, int flags, gint64 deadline)
{
    if (deadline != STREAM_NO_DEADLINE) {
        struct pollfd readable = {.fd = fd, .events = POLLIN};
        gint64 left = (deadline - g_get_monotonic_time()) / G_TIME_SPAN_MILLISECOND;

        if (left <= 0 || poll(&readable, 1, (int)left) <= 0)
            return -ETIMEDOUT;
    }

    ssize_t count = TEMP_FAILURE_RETRY(recv(fd, buffer, size, flags));
    return count < 0 ? -errno : count;
}

int stream_read_line(int fd, GString *text, size_t limit, gint64 deadline)
{
    char buffer[1024];

    while (text->len < limit) {
        ssize_t count =
            receive(fd, buffer, MIN(sizeof buffer, limit - text->len), MSG_PEEK, deadline);
        if (count <= 0)
            return count < 0 ? (int)count : -ENODATA;

        const char *end = memchr(buffer, '\n', count);
        count = receive(fd, buffer, end ? end + 1 - buffer : count, 0, STREAM_NO_DEADLINE);
        if (count <= 0)
            return -ECONNRESET;
        g_string_append_len(text, buffer, count);
        if (buffer[count - 1] == '\n')
            return 0;
    }
    return -EMSGSIZE;
}

int stream_read_head(int fd, GString *text, size_t limit, gint64 deadline)
{
    for (;;) {
        size_t start = text->len;
        int result = stream_read_line(fd, text, limit, deadline);

        if (result < 0 || g_str_equal(text->str + start, "\r\n") || text->str[start] == '\n')
            return result;
    }
}

int stream_discard(int fd, gint64 deadline)
{
    char buffer[4096];
    ssize_t count;

    do
        count = receive(fd, buffer, sizeof buffer, 0, deadline);
    while (count > 0);
    return (int)count;
}

static int write_all(int fd, const char *data, size_t size)
{
    while (size > 0) {
        ssize_t count = TEMP_FAILURE_RETRY(send(fd, data, size, MSG_NOSIGNAL));

        if (count < 0)
            return -EPIPE;
        data += count;
        size -= count;
    }
    return 0;
}

int stream_write_text(int fd, const char *text)
{
    return write_all(fd, text, strlen(text));
}

/* What a copy moves its bytes through: a buffer, and for bulk a pipe if one can be had. */
typedef struct {
    char buffer[BUFFER_SIZE];
    Fd pipe[2];
} Carrier;

static void carrier_take_pipe(Carrier *carrier)
{
    if (atomic_fetch_sub(&spare_pipes, 1) > 0 && pipe2(carrier->pipe, O_CLOEXEC) == 0)
        fcntl(carrier->pipe[1], F_SETPIPE_SZ, PIPE_SIZE);
    else
        atomic_fetch_add(&spare_pipes, 1);
}

static void carrier_free(Carrier *carrier)
{
    if (carrier->pipe[0] >= 0) {
        fd_clear(&carrier->pipe[0]);
        fd_clear(&carrier->pipe[1]);
        atomic_fetch_add(&spare_pipes, 1);
    }
    g_free(carrier);
}

G_DEFINE_AUTOPTR_CLEANUP_FUNC(Carrier, carrier_free)

/* Both return the number of bytes moved, 0 at the end, or a negative errno. */
static ssize_t move_by_buffer(Carrier *carrier, int from, int to, guint64 most)
{
    ssize_t count = receive(from, carrier->buffer, MIN(most, BUFFER_SIZE), 0, STREAM_NO_DEADLINE);

    if (count == (ssize_t)BUFFER_SIZE)
        carrier_take_pipe(carrier);
    return count > 0 && write_all(to, carrier->buffer, count) < 0 ? -EPIPE : count;
}

static ssize_t move_by_pipe(const Carrier *carrier, int from, int to, guint64 most)
{
    ssize_t count =
        TEMP_FAILURE_RETRY(splice(from, NULL, carrier->pipe[1], NULL, MIN(most, PIPE_SIZE), 0));

    if (count < 0)
        return -errno;
    for (ssize_t left = count; left > 0;) {
        ssize_t sent = TEMP_FAILURE_RETRY(splice(carrier->pipe[0], NULL, to, NULL, left, 0));

        if (sent <= 0)
            return -EPIPE;
        left -= sent;
    }
    return count;
}

int stream_copy(int from, int to, guint64 size)
{
    g_autoptr(Carrier) carrier = g_new(Carrier, 1);

    carrier->pipe[0] = carrier->pipe[1] = -1;
    for (guint64 left = size; left > 0;) {
        ssize_t count = carrier->pipe[0] >= 0 ? move_by_pipe(carrier, from, to, left)
                                              : move_by_buffer(carrier, from, to, left);

        if (count < 0)
            return (int)count;
        if (count == 0)
            return size == STREAM_TO_END ? 0 : -ENODATA;
        left -= count;
    }
    return 0;
}

static void set_option(int fd, int level, int name, int value)
{
    setsockopt(fd, level, name, &value, sizeof value);
}

static void reset_on_close(int fd, bool reset)
{
    const struct linger linger = {.l_onoff = reset, .l_linger = 0};

    setsockopt(fd, SOL_SOCKET, SO_LINGER, &linger, sizeof linger);
}

/* A reset drops what is unsent, and so does a close with unread input. */
static void await_sent(int fd, int milliseconds)
{
    struct pollfd sent = {.fd = fd, .events = POLLOUT};

    set_option(fd, IPPROTO_TCP, TCP_NOTSENT_LOWAT, 1);
    poll(&sent, 1, milliseconds);
}

void stream_break_off(int fd)
{
    reset_on_close(fd, true);
    await_sent(fd, FLUSH_SECONDS * 1000);

    /* This wakes the other direction, and the peer sees nothing of it. */
    shutdown(fd, SHUT_RD);
}

static void end_in_order(int fd)
{
    reset_on_close(fd, false);
    await_sent(fd, -1);
    shutdown(fd, SHUT_WR);
}

/*
 * What `fd` says can go nowhere, but the other direction still writes to it. A peer that is blocked
 * in a write would never read that.
 */
static void keep_peer_moving(int fd)
{
    if (stream_discard(fd, stream_deadline(FLUSH_SECONDS)) == -ETIMEDOUT)
        shutdown(fd, SHUT_RDWR);
}

#define NONE_ENDED 1

typedef struct {
    int from;
    int to;
    StreamFlow flow;
    void *data;
    atomic_int *ended; /* shared: the result of the direction that has ended, or NONE_ENDED */
} Direction;

static void *run_direction(void *data)
{
    const Direction *way = data;

    /* The ends have chosen their packets already. A vanished peer must not hold a thread. */
    set_option(way->to, IPPROTO_TCP, TCP_NODELAY, 1);
    set_option(way->to, IPPROTO_TCP, TCP_KEEPIDLE, KEEPALIVE_SECONDS);
    set_option(way->to, SOL_SOCKET, SO_KEEPALIVE, 1);

    /* If this process ends first, the stream is not whole. */
    reset_on_close(way->to, true);

    int result = way->flow ? way->flow(way->from, way->to, way->data)
                           : stream_copy(way->from, way->to, STREAM_TO_END);

    /* A socket reports a reset once. If a write took that, a read finds an ordinary end. */
    if (result == 0 && atomic_load(way->ended) != -EPIPE)
        end_in_order(way->to);
    else if (result != -EPIPE)
        stream_break_off(way->to);

    int other = atomic_exchange(way->ended, result);
    if (other == NONE_ENDED && result == -EPIPE)
        keep_peer_moving(way->from);
    else if (other == -EPIPE)
        shutdown(way->to, SHUT_RD); /* ends its keep_peer_moving() */
    return NULL;
}

void stream_relay(int client, int server, StreamFlow up, StreamFlow down, void *data)
{
    atomic_int ended = NONE_ENDED;
    Direction upwards = {client, server, up, data, &ended};
    Direction downwards = {server, client, down, data, &ended};
    GThread *thread = g_thread_try_new(NULL, run_direction, &upwards, NULL);

    if (!thread) {
        stream_break_off(client);
        return;
    }
    run_direction(&downwards);
    g_thread_join(thread);
}
