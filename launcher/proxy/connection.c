#include "launcher/proxy/connection.h"

#include <stdatomic.h>
#include <string.h>
#include <sys/socket.h>

#include "launcher/plan/address.h"
#include "launcher/proxy/body.h"
#include "launcher/proxy/dial.h"
#include "launcher/proxy/refusals.h"
#include "launcher/proxy/stream.h"

#define HEAD_SECONDS 10
#define LINGER_SECONDS 2
#define EMPTY_LINES_LIMIT 64 /* in bytes */

typedef struct {
    int fd;
    bool head_only; /* it has asked with HEAD */
} Client;

/* What the two directions of a plain request share. */
typedef struct {
    const Client *client;
    const HttpRequest *request;
    atomic_bool bad_chunk;
} Exchange;

static const char *phrase_of(int status)
{
    static const struct {
        int status;
        const char *phrase;
    } phrases[] = {
        {200, "OK"},
        {403, "Forbidden"},
        {408, "Request Timeout"},
        {414, "URI Too Long"},
        {431, "Request Header Fields Too Large"},
        {501, "Not Implemented"},
        {502, "Bad Gateway"},
        {504, "Gateway Timeout"},
        {505, "HTTP Version Not Supported"},
    };

    for (size_t i = 0; i < G_N_ELEMENTS(phrases); i++)
        if (phrases[i].status == status)
            return phrases[i].phrase;
    return "Bad Request";
}

/* The message is in the status line too: of an answer to CONNECT, clients show no more. */
static int answer(const Client *client, int status, const char *message)
{
    g_autofree char *ascii = g_str_to_ascii(message, "C");
    g_autofree char *text = g_strescape(ascii, "\"");
    g_autofree char *body = g_strdup_printf("wsfs: %s\n", text);
    g_autofree char *response = g_strdup_printf("HTTP/1.1 %d %s (wsfs: %s)\r\n"
                                                "Content-Type: text/plain\r\n"
                                                "Content-Length: %zu\r\n"
                                                "Connection: close\r\n\r\n%s",
                                                status, phrase_of(status), text, strlen(body),
                                                client->head_only ? "" : body);

    return stream_write_text(client->fd, response);
}

static void turn_away(const Client *client, int status, const char *message)
{
    answer(client, status, message);

    /* Closing with unread input is a reset, and a client that is still writing would see that. */
    shutdown(client->fd, SHUT_WR);
    stream_discard(client->fd, stream_deadline(LINGER_SECONDS));
}

/* Listing `missing`, the target or its address, would allow the request. */
static void refuse(const Client *client, const Host *target, const char *reason,
                   const Host *missing)
{
    g_autofree char *subject = host_text(target);
    g_autofree char *remedy = host_remedy(missing);
    g_autofree char *message = g_strdup_printf("%s: %s; allow it with %s", subject, reason, remedy);

    refusals_add(subject, reason, remedy);
    turn_away(client, 403, message);
}

static void report_unreachable(const Client *client, const Host *target, const GError *error)
{
    g_autofree char *subject = host_text(target);
    g_autofree char *message = g_strdup_printf("connect to %s: %s", subject, error->message);
    bool late = g_error_matches(error, G_IO_ERROR, G_IO_ERROR_TIMED_OUT);

    turn_away(client, late ? 504 : 502, message);
}

/* Those of `addresses` that may be connected to. Of the others, *refused is one, IPv4 if any is. */
static GList *permitted_addresses(const GArray *patterns, GList *addresses, guint16 port,
                                  Host *refused)
{
    GList *permitted = NULL;

    for (GList *item = addresses; item; item = item->next) {
        g_autofree char *text = g_inet_address_to_string(item->data);
        Host address;

        if (host_init(&address, text, port, NULL) && !address_refusal(patterns, &address))
            permitted = g_list_append(permitted, item->data);
        else if (!refused->is_address || strchr(refused->name, ':'))
            *refused = address;
    }
    return permitted;
}

/*
 * The name is resolved once, and only the addresses that were judged are dialled. Without an
 * error, a failure is a refusal that the client has been told of.
 */
static Fd connect_directly(const ConnectionConfig *config, const Client *client, const Host *target,
                           GError **error)
{
    g_autolist(GInetAddress) addresses = dial_resolve(target, error);
    Host refused = {0};

    if (!addresses)
        return -1;

    g_autoptr(GList) permitted =
        permitted_addresses(config->patterns, addresses, target->port, &refused);
    if (!permitted) {
        g_autofree char *reason =
            g_strdup_printf("resolves to the %s address %s", address_class(&refused), refused.name);

        refuse(client, target, reason, &refused);
        return -1;
    }

    g_autoptr(GSocket) socket = dial_any(SIDE_HOST, permitted, target->port, error);
    return dial_descriptor(socket, error);
}

/* Nothing passes after the body: a second request would reach the next hop unjudged. */
static int pass_request(int client, int server, void *data)
{
    Exchange *exchange = data;
    int result = body_pass(client, server, &exchange->request->message, false);

    exchange->bad_chunk = result == -EPROTO;
    return result == 0 ? stream_discard(client, STREAM_NO_DEADLINE) : result;
}

static int report_bad_response(const Exchange *exchange, const GError *error)
{
    g_autofree char *message =
        g_strconcat("the server sent no valid HTTP response", error ? ": " : NULL,
                    error ? error->message : NULL, NULL);

    if (exchange->bad_chunk)
        return answer(exchange->client, 400, "a chunk or the trailer of the body is malformed");
    return answer(exchange->client, 502, message);
}

/* An HTTP/1.0 client knows neither interim responses nor chunks. */
static int pass_response(int server, int client, void *data)
{
    const Exchange *exchange = data;
    const HttpRequest *request = exchange->request;
    bool is_old = request->message.minor == 0;

    for (;;) {
        g_autoptr(GString) received = g_string_new(NULL);
        g_autoptr(GError) error = NULL;
        int result = stream_read_head(server, received, HTTP_HEAD_LIMIT, STREAM_NO_DEADLINE);
        g_autoptr(HttpResponse) response =
            result == 0 ? http_response_parse(received, request, &error) : NULL;

        if (!response)
            return report_bad_response(exchange, error);

        g_autofree char *head = http_response_head(response, request);
        bool final = response->status >= 200;
        if ((final || !is_old) && stream_write_text(client, head) < 0)
            return -EPIPE;
        if (final)
            return body_pass(server, client, &response->message, is_old);
    }
}

static void relay(const Client *client, int server, const HttpRequest *request,
                  const char *proxy_fields)
{
    if (request->tunnel) {
        stream_write_text(client->fd, "HTTP/1.1 200 Connection established\r\n\r\n");
        stream_relay(client->fd, server, NULL, NULL, NULL);
        return;
    }

    g_autofree char *head = http_request_head(request, proxy_fields);
    Exchange exchange = {.client = client, .request = request};
    stream_write_text(server, head);
    stream_relay(client->fd, server, pass_request, pass_response, &exchange);
}

static HttpRequest *read_request(Client *client)
{
    g_autoptr(GString) head = g_string_new(NULL);
    g_autoptr(GError) error = NULL;
    gint64 deadline = stream_deadline(HEAD_SECONDS);
    const char *start;
    int result;

    /* Empty lines may come first. */
    do {
        result = stream_read_head(client->fd, head, HTTP_HEAD_LIMIT, deadline);
        start = head->str + strspn(head->str, "\r\n");
    } while (result == 0 && start == head->str + head->len && head->len <= EMPTY_LINES_LIMIT);

    HttpRequest *request = result == 0 ? http_request_parse(head, &error) : NULL;
    client->head_only = g_str_has_prefix(start, "HEAD ");
    if (error)
        turn_away(client, error->code, error->message);
    else if (result == -EMSGSIZE)
        turn_away(client, strchr(start, '\n') ? 431 : 414, "a head may have 64 KiB");
    else if (result == -ETIMEDOUT && *start)
        turn_away(client, 408, "a head may take " G_STRINGIFY(HEAD_SECONDS) " seconds");
    return request;
}

void connection_serve(const ConnectionConfig *config, int fd)
{
    Client *client = &(Client){.fd = fd};
    g_autoptr(HttpRequest) request = read_request(client);

    if (!request)
        return;
    if (request->for_proxy) {
        turn_away(client, 200, "a proxy for CONNECT and for http:// URLs");
        return;
    }

    /* Before any look-up: the name alone would carry data to whoever runs its DNS server. */
    const Host *target = &request->target;
    if (!host_is_listed(config->patterns, target)) {
        refuse(client, target, "not an allowed host", target);
        return;
    }

    const Upstream *upstream = upstreams_choose(config->upstreams, request);
    const char *proxy_fields = NULL;
    g_autoptr(GError) error = NULL;
    g_auto(Fd) server = upstream ? upstream_connect(upstream, request, &proxy_fields, &error)
                                 : connect_directly(config, client, target, &error);
    if (server >= 0)
        relay(client, server, request, proxy_fields);
    else if (error)
        report_unreachable(client, target, error);
}
