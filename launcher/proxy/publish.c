#include "launcher/proxy/publish.h"

#include "launcher/net/ports.h"
#include "launcher/net/protocol.h"
#include "launcher/proxy/listener.h"
#include "launcher/proxy/sockets.h"
#include "policy/base/file.h"
#include "policy/base/text.h"

/* The kernel gives no notice of a listen(). */
#define SCAN_MILLISECONDS 500

/* Below the ports that the kernel gives to clients. */
#define FIRST_SPARE_PORT 20000
#define SPARE_PORTS 10000
#define SPARE_TRIES 16

/* Those that rules have published come first. */
static PortPair table[PORTS_TABLE_SIZE];
static Listener *listeners[PORTS_TABLE_SIZE];
static size_t count, fixed_count;

static void write_table(void)
{
    file_write_at(PROTOCOL_PORTS_FD, (const char *)table, sizeof table, 0);
}

static bool add(PortPair ports, GError **error)
{
    const ListenerSpec spec = {SIDE_HOST, LISTENER_LOOPBACK, ports.host, ports.inside, NULL};

    if (count == G_N_ELEMENTS(table))
        return text_fail(error, "too many ports");
    listeners[count] = listener_new(&spec, error);
    if (!listeners[count])
        return false;
    listener_start(listeners[count]);
    table[count++] = ports;
    write_table();
    return true;
}

static void withdraw(size_t i)
{
    listener_free(listeners[i]);
    count--;
    listeners[i] = listeners[count];
    table[i] = table[count];
    table[count] = (PortPair){0};
    write_table();
}

bool publish_port(PortPair ports, GError **error)
{
    g_autoptr(GError) cause = NULL;

    if (add(ports, &cause)) {
        fixed_count = count;
        return true;
    }
    if (g_error_matches(cause, G_IO_ERROR, G_IO_ERROR_ADDRESS_IN_USE))
        return text_fail(error,
                         "--publish %u: the port is in use on the host; stop that server or "
                         "choose another port",
                         ports.host);
    if (g_error_matches(cause, G_IO_ERROR, G_IO_ERROR_PERMISSION_DENIED))
        return text_fail(error,
                         "--publish %u: the host keeps this port for root; choose one from 1024 up",
                         ports.host);
    return text_fail(error, "--publish %u: %s", ports.host, cause->message);
}

static bool is_published(guint16 port)
{
    for (size_t i = 0; i < count; i++)
        if (table[i].inside == port)
            return true;
    return false;
}

static gboolean scan(void *seed)
{
    g_autoptr(GArray) ports = sockets_listening(SIDE_INSIDE);

    for (size_t i = count; i-- > fixed_count;)
        if (!sockets_has_port(ports, table[i].inside))
            withdraw(i);
    for (guint i = 0; i < ports->len && count < G_N_ELEMENTS(table); i++) {
        guint16 port = g_array_index(ports, guint16, i);
        bool done = is_published(port) || listener_exists(SIDE_INSIDE, NULL, port) ||
                    add((PortPair){port, port}, NULL);

        for (guint try = 0; !done && try < SPARE_TRIES; try++) {
            guint offset = (GPOINTER_TO_UINT(seed) + port + try) % SPARE_PORTS;

            done = add((PortPair){(guint16)(FIRST_SPARE_PORT + offset), port}, NULL);
        }
    }
    return G_SOURCE_CONTINUE;
}

void publish_automatically(guint seed)
{
    g_timeout_add(SCAN_MILLISECONDS, scan, GUINT_TO_POINTER(seed));
}
