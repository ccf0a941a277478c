#include "launcher/proxy/listener.h"

#include <glib-unix.h>
#include <netinet/in.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/socket.h>

#include "launcher/proxy/dial.h"
#include "launcher/proxy/stream.h"

#define CONNECTION_LIMIT 4096

/* The client's, and two for the resolver or for the server's while it is duplicated. */
#define DESCRIPTORS_PER_CONNECTION 3
#define FIXED_DESCRIPTORS (24 + STREAM_PIPE_DESCRIPTORS)

#define RETRY_MICROSECONDS 50000

struct Listener {
    ListenerSpec spec;
    GSocket *sockets[2];
    guint sources[2];
};

typedef struct {
    ListenerSpec spec; /* a copy, since the listener may go first */
    Fd client;
} Connection;

static GQueue listeners = G_QUEUE_INIT;

/* Of the whole process, as the descriptor limit is. */
static struct {
    GMutex lock; /* over the rest */
    GCond changed;
    gint64 connections;
} load;

static GSocket *listen_on(const ListenerSpec *spec, const char *name, GError **error)
{
    g_autoptr(GSocketAddress) address = g_inet_socket_address_new_from_string(name, spec->port);
    g_autoptr(GSocket) socket = side_tcp_socket(spec->side, address, error);

    if (!socket)
        return NULL;

    /* IPv6 does not count a closed range as the sandbox's own addresses, as IPv4 does. */
    if (strchr(name, ':')) {
        g_socket_set_option(socket, IPPROTO_IPV6, IPV6_V6ONLY, 1, NULL);
        g_socket_set_option(socket, IPPROTO_IPV6, IPV6_FREEBIND, 1, NULL);
    }
    g_socket_set_listen_backlog(socket, SOMAXCONN);
    if (!g_socket_bind(socket, address, TRUE, error) || !g_socket_listen(socket, error))
        return NULL;
    return g_steal_pointer(&socket);
}

Listener *listener_new(const ListenerSpec *spec, GError **error)
{
    g_autoptr(GSocket) first = listen_on(spec, spec->addresses[0], error);
    g_autoptr(GError) cause = NULL;

    if (!first)
        return NULL;

    /* IPv6 may be off. But if another server has the port there, "localhost" would lead to it. */
    GSocket *second = spec->addresses[1] ? listen_on(spec, spec->addresses[1], &cause) : NULL;
    if (g_error_matches(cause, G_IO_ERROR, G_IO_ERROR_ADDRESS_IN_USE)) {
        g_propagate_error(error, g_steal_pointer(&cause));
        return NULL;
    }

    Listener *listener = g_new(Listener, 1);
    *listener = (Listener){.spec = *spec, .sockets = {g_steal_pointer(&first), second}};
    g_queue_push_tail(&listeners, listener);
    return listener;
}

void listener_free(Listener *listener)
{
    for (size_t i = 0; i < G_N_ELEMENTS(listener->sockets); i++) {
        g_clear_handle_id(&listener->sources[i], g_source_remove);
        g_clear_object(&listener->sockets[i]);
    }
    g_queue_remove(&listeners, listener);
    g_free(listener);
}

bool listener_exists(Side side, const char *address, guint16 port)
{
    for (const GList *item = listeners.head; item; item = item->next) {
        const ListenerSpec *spec = &((const Listener *)item->data)->spec;

        if (spec->side == side && spec->port == port &&
            (!address || g_str_equal(address, spec->addresses[0])))
            return true;
    }
    return false;
}

static gint64 connection_limit(void)
{
    struct rlimit files = {0};

    getrlimit(RLIMIT_NOFILE, &files);

    gint64 spare =
        (gint64)MIN(files.rlim_cur, G_MAXINT) - FIXED_DESCRIPTORS - 2L * listeners.length;
    return CLAMP(spare / DESCRIPTORS_PER_CONNECTION, 1, CONNECTION_LIMIT);
}

/* At the limit this waits, and further clients wait in the kernel's backlog. */
static Connection *connection_new(const Listener *listener, int socket)
{
    Connection *connection = g_new(Connection, 1);

    g_mutex_lock(&load.lock);
    while (load.connections >= connection_limit())
        g_cond_wait(&load.changed, &load.lock);
    load.connections++;
    g_mutex_unlock(&load.lock);

    connection->spec = listener->spec;
    connection->client = accept4(socket, NULL, NULL, SOCK_CLOEXEC);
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

static void *serve_connection(void *data)
{
    Connection *connection = data;
    const ListenerSpec *spec = &connection->spec;

    if (spec->serve)
        spec->serve(connection->client);
    else
        dial_and_relay(connection->client, spec->side == SIDE_HOST ? SIDE_INSIDE : SIDE_HOST,
                       spec->addresses, spec->target);
    connection_free(connection);
    return NULL;
}

static gboolean accept_one(int socket, G_GNUC_UNUSED GIOCondition condition, void *listener)
{
    Connection *connection = connection_new(listener, socket);
    g_autoptr(GThread) thread =
        connection->client >= 0 ? g_thread_try_new(NULL, serve_connection, connection, NULL) : NULL;

    if (!thread) {
        connection_free(connection);
        g_usleep(RETRY_MICROSECONDS);
    }
    return G_SOURCE_CONTINUE;
}

void listener_start(Listener *listener)
{
    for (size_t i = 0; i < G_N_ELEMENTS(listener->sockets) && listener->sockets[i]; i++)
        listener->sources[i] =
            g_unix_fd_add(g_socket_get_fd(listener->sockets[i]), G_IO_IN, accept_one, listener);
}

void listeners_drain(void)
{
    g_mutex_lock(&load.lock);
    while (load.connections > 0)
        g_cond_wait(&load.changed, &load.lock);
    g_mutex_unlock(&load.lock);
}
