#include "launcher/proxy/side.h"

#include <pthread.h>
#include <semaphore.h>

#include "policy/base/text.h"

typedef struct {
    SideTask task;
    void *data;
    GError **error;
    bool result;
} Call;

/* One call at a time is handed to the thread. */
static Call current;
static sem_t asked, answered;

typedef struct {
    int family, type, protocol;
    Fd made; /* or a negative errno */
} SocketOrder;

static void *do_calls(G_GNUC_UNUSED void *data)
{
    while (TEMP_FAILURE_RETRY(sem_wait(&asked)) == 0) {
        current.result = current.task(current.data, current.error);
        sem_post(&answered);
    }
    return NULL;
}

bool side_call(SideTask task, void *data, GError **error)
{
    static pthread_mutex_t turn = PTHREAD_MUTEX_INITIALIZER;
    static GThread *thread;

    /* The first call is made before there are other threads. */
    if (!thread) {
        sem_init(&asked, 0, 0);
        sem_init(&answered, 0, 0);
        if (!(thread = g_thread_try_new(NULL, do_calls, NULL, error)))
            return false;
    }
    pthread_mutex_lock(&turn);
    current = (Call){.task = task, .data = data, .error = error};
    sem_post(&asked);
    TEMP_FAILURE_RETRY(sem_wait(&answered));

    bool result = current.result;
    pthread_mutex_unlock(&turn);
    return result;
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
