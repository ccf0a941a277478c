#include "launcher/proxy/http.h"

#include <string.h>
#include <time.h>

#include "launcher/proxy/fields.h"
#include "policy/base/text.h"

#define HTTP_PORT 80

static bool reject(GError **error, int status, const char *message)
{
    g_set_error_literal(error, WSFS_ERROR, status, message);
    return false;
}

static bool read_number(const char *text, guint64 *number)
{
    return g_ascii_string_to_unsigned(text, 10, 0, G_MAXINT64, number, NULL);
}

/* Any message. */

/* Some servers repeat the length. */
static bool read_size(HttpMessage *message, const char *size, bool may_repeat, GError **error)
{
    g_auto(GStrv) members = fields_members(size);
    bool agree = members[0] && (may_repeat || !strchr(size, ','));

    for (char **member = members; agree && *member; member++)
        agree = g_str_equal(*member, members[0]);
    message->body = HTTP_BODY_SIZED;
    return (agree && read_number(members[0], &message->body_size)) ||
           reject(error, 400, "Content-Length is not one number");
}

static bool read_coding(HttpMessage *message, const char *coding, GError **error)
{
    g_auto(GStrv) members = fields_members(coding);
    guint count = g_strv_length(members);

    message->body = HTTP_BODY_CHUNKED;
    if (message->minor == 0 || count == 0 || !g_str_equal(members[count - 1], "chunked"))
        return reject(error, 400, "a Transfer-Encoding ends with chunked, and needs HTTP/1.1");
    return count == 1 || reject(error, 501, "the only Transfer-Encoding is chunked");
}

/* The framing is read first, so that Connection cannot take it away by naming it. */
static bool settle_fields(HttpMessage *message, bool is_response, GError **error)
{
    g_autofree char *size = fields_take(&message->fields, "Content-Length");
    g_autofree char *coding = fields_take(&message->fields, "Transfer-Encoding");

    message->connection = fields_take(&message->fields, "Connection");
    fields_drop_hop(&message->fields, message->connection);
    if (size && coding && !is_response)
        return reject(error, 400, "the length of the body is given twice");
    if (coding)
        return read_coding(message, coding, error);
    return !size || read_size(message, size, is_response, error);
}

static void frame(HttpMessage *message)
{
    if (message->body == HTTP_BODY_SIZED)
        g_queue_push_tail(&message->fields, g_strdup_printf("Content-Length: %" G_GUINT64_FORMAT,
                                                            message->body_size));
}

static void write_fields(const HttpMessage *message, bool chunked, GString *head)
{
    fields_write(&message->fields, head);
    if (chunked && message->body == HTTP_BODY_CHUNKED)
        g_string_append(head, "Transfer-Encoding: chunked\r\n");
    g_string_append_printf(head, "Via: 1.%d wsfs\r\n", message->minor);
}

static void message_clear(HttpMessage *message)
{
    fields_clear(&message->fields);
    g_free(message->connection);
}

/* Requests. */

static bool is_options(const HttpRequest *request)
{
    return g_str_equal(request->method, "OPTIONS");
}

static bool parse_url(HttpRequest *request, const char *url, GError **error)
{
    static const char scheme[] = "http://";

    if (g_ascii_strncasecmp(url, scheme, strlen(scheme)) != 0)
        return text_fail(error, "this is a proxy: ask for a whole http:// URL, or use CONNECT");

    const char *start = url + strlen(scheme);
    const char *path = start + strcspn(start, "/?");
    g_autofree char *authority = g_strndup(start, path - start - (path[-1] == ':'));
    if (!host_parse(authority, &request->target, error))
        return false;
    if (!request->target.port)
        request->target.port = HTTP_PORT;
    request->path =
        g_strconcat(*path == '/' || (!*path && is_options(request)) ? "" : "/", path, NULL);
    return true;
}

static bool parse_target(HttpRequest *request, const char *target, GError **error)
{
    /* In any case, or a lenient next hop would open a tunnel for what is a plain request here. */
    request->tunnel = g_ascii_strcasecmp(request->method, "CONNECT") == 0;
    request->for_proxy = is_options(request) && g_str_equal(target, "*");
    if (!request->tunnel)
        return request->for_proxy || parse_url(request, target, error);
    if (!host_parse(target, &request->target, error))
        return false;
    return request->target.port || text_fail(error, "CONNECT needs HOST:PORT");
}

static bool parse_request_line(HttpRequest *request, const char *line, GError **error)
{
    g_auto(GStrv) words = g_strsplit(line, " ", 3);
    g_autoptr(GError) cause = NULL;

    if (g_strv_length(words) != 3 || !*words[0] || words[0][fields_token_length(words[0])] ||
        strchr(line, '\t') || !g_pattern_match_simple("HTTP/?.?", words[2]) ||
        !g_ascii_isdigit(words[2][5]) || !g_ascii_isdigit(words[2][7]))
        return reject(error, 400, "expected METHOD TARGET HTTP/1.1");
    if (words[2][5] != '1')
        return reject(error, 505, "this proxy speaks HTTP/1.1; use CONNECT for another protocol");

    /* The answer is a copy of the request, with the password for an upstream proxy. */
    if (g_ascii_strcasecmp(words[0], "TRACE") == 0)
        return reject(error, 501, "TRACE does not pass this proxy");
    request->method = g_strdup(words[0]);
    request->message.minor = words[2][7] - '0';
    return parse_target(request, words[1], &cause) || reject(error, 400, cause->message);
}

static bool count_forward(HttpRequest *request, GError **error)
{
    g_autofree char *value = fields_take(&request->message.fields, "Max-Forwards");
    guint64 left = G_MAXINT64;

    if (!value)
        return true;
    if (!*value || value[strspn(value, "0123456789")])
        return reject(error, 400, "Max-Forwards is not one number");
    if (read_number(value, &left) && left == 0)
        request->for_proxy = true;
    else
        g_queue_push_tail(&request->message.fields,
                          g_strdup_printf("Max-Forwards: %" G_GUINT64_FORMAT, left - 1));
    return true;
}

static bool parse_request_fields(HttpRequest *request, char *const *lines, GError **error)
{
    HttpMessage *message = &request->message;

    if (!fields_parse(&message->fields, lines, false))
        return reject(error, 400, "a header line is not NAME: VALUE");

    g_autofree char *host = fields_take(&message->fields, "Host");
    if (host && strchr(host, ','))
        return reject(error, 400, "Host is given twice");

    g_autofree char *accepted = fields_take(&message->fields, "TE");
    g_auto(GStrv) codings = fields_members(accepted);
    request->trailers = message->minor > 0 && g_strv_contains((const char **)codings, "trailers");

    /* It means nothing in HTTP/1.0, and would in the HTTP/1.1 that is sent on. */
    if (message->minor == 0)
        g_free(fields_take(&message->fields, "Expect"));
    if ((is_options(request) && !count_forward(request, error)) ||
        !settle_fields(message, false, error))
        return false;
    frame(message);
    return true;
}

HttpRequest *http_request_parse(const GString *head, GError **error)
{
    g_auto(GStrv) lines = fields_split(head);
    g_autoptr(HttpRequest) request = g_new0(HttpRequest, 1);
    char **line = lines;

    while (line && *line && !**line)
        line++;
    if (!line || !*line) {
        reject(error, 400, "not an HTTP request");
        return NULL;
    }
    if (!parse_request_line(request, *line, error) ||
        !parse_request_fields(request, line + 1, error))
        return NULL;
    return g_steal_pointer(&request);
}

void http_request_free(HttpRequest *request)
{
    message_clear(&request->message);
    g_free(request->method);
    g_free(request->path);
    g_free(request);
}

char *http_request_head(const HttpRequest *request, const char *proxy_fields)
{
    Host target = request->target;

    if (target.port == HTTP_PORT)
        target.port = 0;

    g_autofree char *authority = host_text(&target);
    GString *head = g_string_new(request->method);
    g_string_append_c(head, ' ');
    if (proxy_fields)
        g_string_append_printf(head, "http://%s", authority);
    g_string_append_printf(head, "%s HTTP/1.1\r\nHost: %s\r\n%s",
                           *request->path || proxy_fields ? request->path : "*", authority,
                           proxy_fields ? proxy_fields : "");
    write_fields(&request->message, true, head);
    g_string_append(head, request->trailers ? "TE: trailers\r\nConnection: TE, close\r\n\r\n"
                                            : "Connection: close\r\n\r\n");
    return g_string_free(head, FALSE);
}

/* Responses. */

static bool parse_status_line(HttpResponse *response, const char *line)
{
    if (!line || !g_str_has_prefix(line, "HTTP/1.") || !g_ascii_isdigit(line[7]) || line[8] != ' ')
        return false;

    const char *code = line + 9;
    if (strspn(code, "0123456789") != 3 || *code == '0' || (code[3] && code[3] != ' '))
        return false;
    response->message.minor = line[7] - '0';
    response->status = (int)g_ascii_strtoull(code, NULL, 10);
    response->reason = g_strdup(code[3] ? code + 4 : "");
    return true;
}

/* The proxy sets no locale, so the names are English. */
static void add_date(GQueue *fields)
{
    char line[64];
    time_t now = time(NULL);
    struct tm parts;

    if (!fields_have(fields, "Date") &&
        strftime(line, sizeof line, "Date: %a, %d %b %Y %H:%M:%S GMT", gmtime_r(&now, &parts)))
        g_queue_push_tail(fields, g_strdup(line));
}

static bool settle_response(HttpResponse *response, const HttpRequest *request, GError **error)
{
    HttpMessage *message = &response->message;
    bool is_empty = response->status < 200 || response->status == 204;

    if (response->status == 101)
        return text_fail(error, "it switches protocols unasked");
    if (response->status == 407)
        return text_fail(error, "the upstream proxy wants another password than $http_proxy has");
    if (!settle_fields(message, true, error))
        return false;
    if (response->status >= 200)
        add_date(&message->fields);

    /* The other two that have no body may say how long it would be. */
    if (!is_empty)
        frame(message);
    if (is_empty || response->status == 304 || g_str_equal(request->method, "HEAD")) {
        message->body = HTTP_BODY_NONE;
        message->body_size = 0;
    } else if (message->body == HTTP_BODY_NONE) {
        message->body = HTTP_BODY_TO_END;
    }
    return true;
}

HttpResponse *http_response_parse(const GString *head, const HttpRequest *request, GError **error)
{
    g_auto(GStrv) lines = fields_split(head);
    g_autoptr(HttpResponse) response = g_new0(HttpResponse, 1);

    if (!lines || !parse_status_line(response, lines[0]) ||
        !fields_parse(&response->message.fields, lines + 1, true)) {
        text_fail(error, "it is not HTTP/1");
        return NULL;
    }
    return settle_response(response, request, error) ? g_steal_pointer(&response) : NULL;
}

void http_response_free(HttpResponse *response)
{
    message_clear(&response->message);
    g_free(response->reason);
    g_free(response);
}

char *http_response_head(const HttpResponse *response, const HttpRequest *request)
{
    GString *head = g_string_new(NULL);

    g_string_printf(head, "HTTP/1.1 %d %s\r\n", response->status, response->reason);
    write_fields(&response->message, request->message.minor > 0, head);
    g_string_append(head, response->status < 200 ? "\r\n" : "Connection: close\r\n\r\n");
    return g_string_free(head, FALSE);
}

/* Chunks. */

bool http_chunk_size(const GString *line, guint64 *size)
{
    size_t length = strspn(line->str, "0123456789abcdefABCDEF");
    g_autofree char *digits = g_strndup(line->str, length);
    g_auto(GStrv) lines = fields_split(line);
    char next = line->str[length + strspn(line->str + length, " \t")];

    return lines && (next == ';' || next == '\r' || next == '\n') &&
           g_ascii_string_to_unsigned(digits, 16, 0, G_MAXINT64, size, NULL);
}

char *http_last_chunk(const HttpMessage *message, const GString *trailer)
{
    /* A next hop that merges the trailer into the head would find a second target or length. */
    g_autofree char *dropped = g_strconcat("Host,Content-Length,", message->connection, NULL);
    g_auto(GStrv) lines = fields_split(trailer);
    g_autoptr(GString) text = g_string_new("0\r\n");
    GQueue fields = G_QUEUE_INIT;
    bool valid = lines && fields_parse(&fields, lines, false);

    fields_drop_hop(&fields, dropped);
    fields_write(&fields, text);
    fields_clear(&fields);
    return valid ? g_strconcat(text->str, "\r\n", NULL) : NULL;
}
