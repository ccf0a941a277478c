#include "launcher/proxy/dial.h"

#include <fcntl.h>
#include <glib-unix.h>

#include "launcher/proxy/stream.h"
#include "policy/base/text.h"

#define CONNECT_SECONDS 30

/* For the first try of each address. It is time enough for one lost SYN. */
#define IMPATIENT_SECONDS 3

GList *dial_resolve(const Host *host, GError **error)
{
    if (host->is_address)
        return g_list_append(NULL, g_inet_address_new_from_string(host->name));

    g_autoptr(GResolver) resolver = g_resolver_get_default();
    return g_resolver_lookup_by_name(resolver, host->name, NULL, error);
}

static GSocket *dial_one(Side side, GInetAddress *address, guint16 port, guint seconds,
                         GError **error)
{
    g_autoptr(GSocketAddress) peer = g_inet_socket_address_new(address, port);
    g_autoptr(GSocket) socket = side_tcp_socket(side, peer, error);

    if (!socket)
        return NULL;
    g_socket_set_timeout(socket, seconds);
    if (!g_socket_connect(socket, peer, NULL, error))
        return NULL;
    g_socket_set_timeout(socket, CONNECT_SECONDS);
    return g_steal_pointer(&socket);
}

/* Often a whole family is out of order, so after a failure the other one has its turn. */
static GList *next_to_try(GList *left, GSocketFamily failed)
{
    for (GList *item = left; item; item = item->next) {
        if (g_inet_address_get_family(item->data) != failed)
            return item;
    }
    return left;
}

GSocket *dial_any(Side side, GList *addresses, guint16 port, GError **error)
{
    g_autoptr(GList) left = g_list_copy(addresses);
    g_autoptr(GError) first_error = NULL;
    GSocketFamily failed = G_SOCKET_FAMILY_INVALID;
    GInetAddress *silent = NULL;

    while (left) {
        GInetAddress *address = next_to_try(left, failed)->data;
        g_autoptr(GError) cause = NULL;
        GSocket *socket = dial_one(side, address, port, IMPATIENT_SECONDS, &cause);

        if (socket)
            return socket;
        if (!silent && g_error_matches(cause, G_IO_ERROR, G_IO_ERROR_TIMED_OUT))
            silent = address;
        if (!first_error)
            first_error = g_steal_pointer(&cause);
        failed = g_inet_address_get_family(address);
        left = g_list_remove(left, address);
    }

    /* A busy server is silent too. */
    if (silent)
        return dial_one(side, silent, port, CONNECT_SECONDS, error);

    /* The resolver sorts addresses without a route last, and their errors say least. */
    g_propagate_error(error, g_steal_pointer(&first_error));
    return NULL;
}

void dial_and_relay(int client, Side side, const char *const names[2], guint16 port)
{
    g_autolist(GInetAddress) addresses = NULL;

    for (size_t i = 0; i < 2 && names[i]; i++)
        addresses = g_list_append(addresses, g_inet_address_new_from_string(names[i]));

    g_autoptr(GSocket) socket = dial_any(side, addresses, port, NULL);
    g_auto(Fd) server = dial_descriptor(socket, NULL);
    g_clear_object(&socket);
    if (server >= 0)
        stream_relay(client, server, NULL, NULL, NULL);
    else
        stream_break_off(client);
}

Fd dial_descriptor(GSocket *socket, GError **error)
{
    if (!socket)
        return -1;

    g_auto(Fd) fd = fcntl(g_socket_get_fd(socket), F_DUPFD_CLOEXEC, 0);
    if (fd < 0) {
        text_fail_errno(error, "keep the socket");
        return -1;
    }
    return g_unix_set_fd_nonblocking(fd, FALSE, error) ? g_steal_fd(&fd) : -1;
}
