#include "launcher/proxy/refusals.h"

#include "fs/record/journal.h"
#include "launcher/plan/address.h"
#include "launcher/proxy/listener.h"
#include "launcher/proxy/sockets.h"

static GMutex journal_lock;
static Journal *journal;

void refusals_open(int journal_fd)
{
    journal = journal_new(journal_fd, NULL);
}

void refusals_close(void)
{
    g_mutex_lock(&journal_lock);
    g_clear_pointer(&journal, journal_free);
    g_mutex_unlock(&journal_lock);
}

void refusals_add(const char *subject, const char *reason, const char *remedy)
{
    g_mutex_lock(&journal_lock);
    if (journal)
        journal_refuse(journal, "connect", subject, reason, remedy);
    g_mutex_unlock(&journal_lock);
}

static bool is_this_machine(const Host *target)
{
    g_autoptr(GSocketAddress) address = g_inet_socket_address_new_from_string(target->name, 0);
    g_autoptr(GSocket) socket = side_tcp_socket(SIDE_HOST, address, NULL);

    return socket && g_socket_bind(socket, address, FALSE, NULL);
}

/* A port that this run has published is no server of the host's. */
static bool missed_hosts_server(guint16 port)
{
    if (listener_exists(SIDE_HOST, NULL, port))
        return false;

    g_autoptr(GArray) on_host = sockets_listening(SIDE_HOST);
    return sockets_has_port(on_host, port);
}

/* A client that tries both ::1 and 127.0.0.1 for a server inside is refused nothing. */
void refusals_add_closed(const Host *target)
{
    bool is_loopback = host_is_loopback(target);
    g_autoptr(GArray) inside = is_loopback ? sockets_listening(SIDE_INSIDE) : NULL;
    bool is_own = is_this_machine(target);

    if ((inside && sockets_has_port(inside, target->port)) ||
        (is_own && !missed_hosts_server(target->port)))
        return;

    g_autofree char *subject = host_text(target);
    g_autofree char *remedy = is_loopback ? g_strdup_printf("--forward %u", target->port)
                                          : host_option("--forward", target);
    g_autofree char *reason =
        is_own ? g_strdup("a server on this machine")
               : g_strdup_printf("a %s address", address_class(target) ?: "private");
    refusals_add(subject, reason, remedy);
}
