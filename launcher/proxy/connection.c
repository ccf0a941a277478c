#include "launcher/proxy/connection.h"

#include <stdatomic.h>
#include <string.h>
#include <sys/socket.h>

#include "launcher/proxy/address.h"
#include "launcher/proxy/dial.h"
#include "launcher/proxy/stream.h"

#define HEAD_SECONDS 10
#define LINGER_SECONDS 2
#define CHUNK_LINE_LIMIT 4096

/* What the two directions of a plain request share. */
typedef struct {
    const HttpRequest *request;
    atomic_bool bad_chunk;
} Exchange;

/* Over ConnectionConfig.journal. */
static GMutex journal_lock;

/* The message is in the status line too: of an answer to CONNECT, clients show no more. */
static int answer(int client, const char *status, const char *message)
{
    g_autofree char *ascii = g_str_to_ascii(message, "C");
    g_autofree char *text = g_strescape(ascii, "\"");
    g_autofree char *body = g_strdup_printf("wsfs: %s\n", text);
    g_autofree char *response = g_strdup_printf("HTTP/1.1 %s (wsfs: %s)\r\n"
                                                "Content-Type: text/plain\r\n"
                                                "Content-Length: %zu\r\n"
                                                "Connection: close\r\n\r\n%s",
                                                status, text, strlen(body), body);

    return stream_write_text(client, response);
}

static void turn_away(int client, const char *status, const char *message)
{
    answer(client, status, message);

    /* Closing with unread input is a reset, and a client that is still writing would see that. */
    shutdown(client, SHUT_WR);
    stream_discard(client, stream_deadline(LINGER_SECONDS));
}

/* Listing `missing`, the target or its address, would allow the request. */
static void refuse(const ConnectionConfig *config, int client, const Host *target,
                   const char *reason, const Host *missing)
{
    g_autofree char *subject = host_text(target);
    g_autofree char *remedy = host_remedy(missing);
    g_autofree char *message = g_strdup_printf("%s: %s; allow it with %s", subject, reason, remedy);

    g_mutex_lock(&journal_lock);
    if (config->journal)
        journal_refuse(config->journal, "connect", subject, reason, remedy);
    g_mutex_unlock(&journal_lock);
    turn_away(client, "403 Forbidden", message);
}

static void report_unreachable(int client, const Host *target, const GError *error)
{
    g_autofree char *subject = host_text(target);
    g_autofree char *message = g_strdup_printf("connect to %s: %s", subject, error->message);
    bool late = g_error_matches(error, G_IO_ERROR, G_IO_ERROR_TIMED_OUT);

    turn_away(client, late ? "504 Gateway Timeout" : "502 Bad Gateway", message);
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
static Fd connect_directly(const ConnectionConfig *config, int client, const Host *target,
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

        refuse(config, client, target, reason, &refused);
        return -1;
    }

    g_autoptr(GSocket) socket = dial_any(permitted, target->port, error);
    return dial_descriptor(socket, error);
}

/* Sets *size to 0 for the last chunk, which is still to be sent. Extensions do not pass. */
static int pass_chunk(int client, int server, guint64 *size)
{
    g_autoptr(GString) line = g_string_new(NULL);
    int result = stream_read_line(client, line, CHUNK_LINE_LIMIT, STREAM_NO_DEADLINE);

    if (result < 0 || !http_chunk_size(line, size))
        return -EPROTO;
    if (*size == 0)
        return 0;

    g_string_printf(line, "%" G_GINT64_MODIFIER "x\r\n", *size);
    result = stream_write_text(server, line->str);
    if (result == 0)
        result = stream_copy(client, server, *size);
    if (result == 0)
        result = stream_read_head(client, g_string_truncate(line, 0), 2, STREAM_NO_DEADLINE);
    return result == 0 ? stream_write_text(server, "\r\n") : result;
}

static int pass_chunks(int client, int server)
{
    g_autoptr(GString) trailer = g_string_new(NULL);
    guint64 size = 0;
    int result;

    do
        result = pass_chunk(client, server, &size);
    while (result == 0 && size > 0);
    if (result == 0)
        result = stream_read_head(client, trailer, HTTP_HEAD_LIMIT, STREAM_NO_DEADLINE);
    return result == 0 ? stream_write_text(server, "0\r\n\r\n") : result;
}

/* Nothing passes after the body: a second request would reach the next hop unjudged. */
static int pass_body(int client, int server, void *data)
{
    Exchange *exchange = data;
    const HttpRequest *request = exchange->request;
    int result = request->body == HTTP_BODY_CHUNKED
                     ? pass_chunks(client, server)
                     : stream_copy(client, server, request->body_size);

    exchange->bad_chunk = result == -EPROTO || result == -EMSGSIZE;
    return result == 0 ? stream_discard(client, STREAM_NO_DEADLINE) : result;
}

/* The final head tells the client to make a new connection for its next request. */
static int pass_response(int server, int client, void *data)
{
    Exchange *exchange = data;

    for (bool final = false; !final;) {
        g_autoptr(GString) received = g_string_new(NULL);
        int result = stream_read_head(server, received, HTTP_HEAD_LIMIT, STREAM_NO_DEADLINE);
        g_autofree char *head = result == 0 ? http_response_head(received, &final) : NULL;

        if (!head && exchange->bad_chunk)
            return answer(client, "400 Bad Request", "a chunk of the body is malformed");
        if (!head)
            return answer(client, "502 Bad Gateway", "the server sent no valid HTTP response");
        if (stream_write_text(client, head) < 0)
            return -EPIPE;
    }
    return stream_copy(server, client, STREAM_TO_END);
}

static void relay(int client, int server, const HttpRequest *request, const char *proxy_fields)
{
    if (request->tunnel) {
        stream_write_text(client, "HTTP/1.1 200 Connection established\r\n\r\n");
        stream_relay(client, server, NULL, NULL, NULL);
        return;
    }

    g_autofree char *head = http_request_head(request, proxy_fields);
    Exchange exchange = {.request = request};
    stream_write_text(server, head);
    stream_relay(client, server, pass_body, pass_response, &exchange);
}

static HttpRequest *read_request(int client)
{
    g_autoptr(GString) head = g_string_new(NULL);
    g_autoptr(GError) error = NULL;
    int result = stream_read_head(client, head, HTTP_HEAD_LIMIT, stream_deadline(HEAD_SECONDS));
    HttpRequest *request = result == 0 ? http_request_parse(head, &error) : NULL;

    if (error)
        turn_away(client, "400 Bad Request", error->message);
    else if (result == -EMSGSIZE)
        turn_away(client, "431 Request Header Fields Too Large", "a head may have 64 KiB");
    else if (result == -ETIMEDOUT && head->len > 0)
        turn_away(client, "408 Request Timeout",
                  "a head may take " G_STRINGIFY(HEAD_SECONDS) " seconds");
    return request;
}

void connection_serve(const ConnectionConfig *config, int client)
{
    g_autoptr(HttpRequest) request = read_request(client);

    if (!request)
        return;

    /* Before any look-up: the name alone would carry data to whoever runs its DNS server. */
    const Host *target = &request->target;
    if (!host_is_listed(config->patterns, target)) {
        refuse(config, client, target, "not an allowed host", target);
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

void connection_close_journal(ConnectionConfig *config)
{
    g_mutex_lock(&journal_lock);
    g_clear_pointer(&config->journal, journal_free);
    g_mutex_unlock(&journal_lock);
}
