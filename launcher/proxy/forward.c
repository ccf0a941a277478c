#include "launcher/proxy/forward.h"

#include "launcher/proxy/listener.h"
#include "policy/base/text.h"

/* A name may exist only once a VPN is up. */
#define RETRY_SECONDS 10

static GQueue prepared_listeners = G_QUEUE_INIT;
static GQueue prepared_names = G_QUEUE_INIT; /* of Host */
static guint lookups;                        /* under way */

/* Adds a listener to `made`, unless the port is forwarded already. */
static bool listen_for(const Host *target, GQueue *made, GError **error)
{
    ListenerSpec spec = {SIDE_INSIDE, LISTENER_LOOPBACK, target->port, target->port, NULL};

    if (!host_is_loopback(target)) {
        spec.addresses[0] = g_intern_string(target->name);
        spec.addresses[1] = NULL;
    }
    if (listener_exists(SIDE_INSIDE, spec.addresses[0], spec.port))
        return true;

    g_autoptr(GError) cause = NULL;
    Listener *listener = listener_new(&spec, &cause);
    if (listener)
        g_queue_push_tail(made, listener);

    /* An open address is not the sandbox's to listen on, and needs no forwarding. */
    if (listener || (!spec.addresses[1] && cause->code != G_IO_ERROR_ADDRESS_IN_USE))
        return true;
    return text_fail(error, "--forward %u: in the sandbox: %s", spec.port, cause->message);
}

static void start_all(GQueue *listeners)
{
    for (Listener *listener; (listener = g_queue_pop_head(listeners));)
        listener_start(listener);
}

static gboolean look_up(void *target);

static void take_addresses(GObject *resolver, GAsyncResult *result, void *data)
{
    g_autofree Host *target = data;
    g_autolist(GInetAddress) addresses =
        g_resolver_lookup_by_name_finish(G_RESOLVER(resolver), result, NULL);
    GQueue made = G_QUEUE_INIT;

    lookups--;
    for (const GList *item = addresses; item; item = item->next) {
        g_autofree char *text = g_inet_address_to_string(item->data);
        Host address;

        /* Whoever answers for the name must not be able to open a cloud's metadata service. */
        if (!g_inet_address_get_is_link_local(item->data) &&
            !g_inet_address_get_is_any(item->data) && host_init(&address, text, target->port, NULL))
            listen_for(&address, &made, NULL);
    }
    start_all(&made);
    if (!addresses)
        g_timeout_add_seconds(RETRY_SECONDS, look_up, g_steal_pointer(&target));
}

static gboolean look_up(void *target)
{
    g_autoptr(GResolver) resolver = g_resolver_get_default();

    lookups++;
    g_resolver_lookup_by_name_async(resolver, ((Host *)target)->name, NULL, take_addresses, target);
    return G_SOURCE_REMOVE;
}

bool forward_prepare(const Host *target, GError **error)
{
    if (target->is_address || host_is_loopback(target))
        return listen_for(target, &prepared_listeners, error);
    g_queue_push_tail(&prepared_names, g_memdup2(target, sizeof *target));
    return true;
}

static gboolean stop_waiting(void *timer)
{
    *(guint *)timer = 0;
    return G_SOURCE_REMOVE;
}

void forward_commit(guint milliseconds)
{
    guint timer = g_timeout_add(milliseconds, stop_waiting, &timer);

    start_all(&prepared_listeners);
    while (prepared_names.length > 0)
        look_up(g_queue_pop_head(&prepared_names));
    while (lookups > 0 && timer)
        g_main_context_iteration(NULL, TRUE);
    g_clear_handle_id(&timer, g_source_remove);
}

void forward_cancel(void)
{
    g_queue_clear_full(&prepared_listeners, (GDestroyNotify)listener_free);
    g_queue_clear_full(&prepared_names, g_free);
}
