#include "launcher/proxy/listener.h"

#include <poll.h>
#include <sys/resource.h>
#include <sys/socket.h>

#include "launcher/proxy/dial.h"
#include "launcher/proxy/stream.h"

#define CONNECTION_LIMIT 4096

/* The client's, and two for the resolver or for the server's while it is duplicated. */
#define DESCRIPTORS_PER_CONNECTION 3
#define FIXED_DESCRIPTORS (16 + STREAM_PIPE_DESCRIPTORS)

#define RETRY_MICROSECONDS 50000

typedef struct {
    GSocket *socket;
    guint16 port;
    const ConnectionConfig *proxy;
} Listener;

typedef struct {
    const Listener *listener;
    Fd client;
} Connection;

/* Of the whole process, as the descriptor limit is. */
static struct {
    GMutex lock; /* over the rest */
    GCond changed;
    gint64 listeners;
    gint64 connections;
} load;

Listeners *listeners_new(void)
{
    return g_array_new(FALSE, FALSE, sizeof(Listener));
}

static bool listen_on(Listeners *listeners, GSocketFamily family, Listener listener, GError **error)
{
    g_autoptr(GInetAddress) loopback = g_inet_address_new_loopback(family);
    g_autoptr(GSocketAddress) address = g_inet_socket_address_new(loopback, listener.port);
    g_autoptr(GSocket) socket =
        g_socket_new(family, G_SOCKET_TYPE_STREAM, G_SOCKET_PROTOCOL_TCP, error);

    if (!socket)
        return false;
    g_socket_set_listen_backlog(socket, SOMAXCONN);
    if (!g_socket_bind(socket, address, TRUE, error) || !g_socket_listen(socket, error))
        return false;
    listener.socket = g_steal_pointer(&socket);
    g_array_append_val(listeners, listener);

    g_mutex_lock(&load.lock);
    load.listeners++;
    g_mutex_unlock(&load.lock);
    return true;
}

bool listeners_add(Listeners *listeners, guint16 port, const ConnectionConfig *proxy,
                   GError **error)
{
    const Listener listener = {.port = port, .proxy = proxy};
    g_autoptr(GError) cause = NULL;

    if (!listen_on(listeners, G_SOCKET_FAMILY_IPV4, listener, error))
        return false;

    /* IPv6 may be off. But if another server has the port there, "localhost" would lead to it. */
    if (listen_on(listeners, G_SOCKET_FAMILY_IPV6, listener, &cause) ||
        !g_error_matches(cause, G_IO_ERROR, G_IO_ERROR_ADDRESS_IN_USE))
        return true;
    g_propagate_error(error, g_steal_pointer(&cause));
    return false;
}

static gint64 connection_limit(void)
{
    struct rlimit files = {0};

    getrlimit(RLIMIT_NOFILE, &files);

    gint64 spare = (gint64)MIN(files.rlim_cur, G_MAXINT) - FIXED_DESCRIPTORS - load.listeners;
    return CLAMP(spare / DESCRIPTORS_PER_CONNECTION, 1, CONNECTION_LIMIT);
}

/* At the limit this waits, and further clients wait in the kernel's backlog. */
static Connection *connection_new(const Listener *listener)
{
    Connection *connection = g_new(Connection, 1);

    g_mutex_lock(&load.lock);
    while (load.connections >= connection_limit())
        g_cond_wait(&load.changed, &load.lock);
    load.connections++;
    g_mutex_unlock(&load.lock);

    connection->listener = listener;
    connection->client = accept4(g_socket_get_fd(listener->socket), NULL, NULL, SOCK_CLOEXEC);
    return connection;
}

static void connection_free(Connection *connection)
{
    fd_clear(&connection->client);

    g_mutex_lock(&load.lock);
    load.connections--;
    g_cond_broadcast(&load.changed);
    g_mutex_unlock(&load.lock);
    g_free(connection);
}

static void join_ports(int client, guint16 port)
{
    g_auto(Fd) server = dial_loopback(port);

    if (server >= 0)
        stream_relay(client, server, NULL, NULL, NULL);
    else
        stream_break_off(client);
}

static void *serve_connection(void *data)
{
    Connection *connection = data;
    const Listener *listener = connection->listener;

    if (listener->proxy)
        connection_serve(listener->proxy, connection->client);
    else
        join_ports(connection->client, listener->port);
    connection_free(connection);
    return NULL;
}

static void accept_one(const Listener *listener)
{
    Connection *connection = connection_new(listener);

    /* A thread of its own and none from a pool: it has to inherit this one's network namespace. */
    GThread *thread =
        connection->client >= 0 ? g_thread_try_new(NULL, serve_connection, connection, NULL) : NULL;
    if (thread) {
        g_thread_unref(thread);
        return;
    }
    connection_free(connection);
    g_usleep(RETRY_MICROSECONDS);
}

void listeners_serve(const Listeners *listeners, int stop_fd)
{
    const Listener *all = (const Listener *)listeners->data;
    g_autofree struct pollfd *polled = g_new(struct pollfd, listeners->len + 1);
    struct pollfd *stop = &polled[listeners->len];

    for (guint i = 0; i < listeners->len; i++)
        polled[i] = (struct pollfd){.fd = g_socket_get_fd(all[i].socket), .events = POLLIN};
    *stop = (struct pollfd){.fd = stop_fd, .events = POLLIN};

    for (;;) {
        int ready = poll(polled, listeners->len + 1, -1);

        if (ready == 1 && stop->revents)
            return;
        for (guint i = 0; ready > 0 && i < listeners->len; i++) {
            if (polled[i].revents)
                accept_one(&all[i]);
        }
    }
}

void listeners_drain(void)
{
    g_mutex_lock(&load.lock);
    while (load.connections > 0)
        g_cond_wait(&load.changed, &load.lock);
    g_mutex_unlock(&load.lock);
}
