#include "launcher/proxy/side.h"

#include <semaphore.h>

#include "policy/base/text.h"

typedef struct {
    SideTask task;
    void *data;
    GError **error;
    bool result;
    sem_t done;
} Call;

typedef struct {
    int family, type, protocol;
    Fd made; /* or a negative errno */
} SocketOrder;

static void *do_calls(void *queue)
{
    for (Call *call; (call = g_async_queue_pop(queue));) {
        call->result = call->task(call->data, call->error);
        sem_post(&call->done);
    }
    return NULL;
}

bool side_call(SideTask task, void *data, GError **error)
{
    static GAsyncQueue *queue;
    Call call = {.task = task, .data = data, .error = error};

    if (!queue) {
        queue = g_async_queue_new();
        if (!g_thread_try_new(NULL, do_calls, queue, error))
            return false;
    }
    sem_init(&call.done, 0, 0);
    g_async_queue_push(queue, &call);
    TEMP_FAILURE_RETRY(sem_wait(&call.done));
    return call.result;
}

static bool make_socket(void *data, G_GNUC_UNUSED GError **error)
{
    SocketOrder *order = data;

    order->made = sys(socket(order->family, order->type | SOCK_CLOEXEC, order->protocol));
    return true;
}

Fd side_socket(Side side, int family, int type, int protocol)
{
    SocketOrder order = {family, type, protocol, -EAGAIN};

    if (side == SIDE_INSIDE)
        side_call(make_socket, &order, NULL);
    else
        make_socket(&order, NULL);
    return order.made < 0 ? sys_fail(-order.made) : order.made;
}

GSocket *side_tcp_socket(Side side, GSocketAddress *address, GError **error)
{
    Fd fd = side_socket(side, g_socket_address_get_family(address), SOCK_STREAM, 0);

    if (fd >= 0)
        return g_socket_new_from_fd(fd, error);
    text_fail_errno(error, "make a socket");
    return NULL;
}
