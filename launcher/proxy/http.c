#include "launcher/proxy/http.h"

#include <string.h>

#include "policy/base/text.h"

#define HTTP_PORT 80

/* These speak of one connection or to one proxy, and do not pass. */
static const char *const hop_fields[] = {
    "Connection", "Keep-Alive", "Proxy-Authorization", "Proxy-Connection", "TE", "Upgrade",
};

/* The value in a line that is the field `name`, or NULL. */
static const char *field_value(const char *line, const char *name)
{
    size_t length = strlen(name);

    if (g_ascii_strncasecmp(line, name, length) != 0 || line[length] != ':')
        return NULL;
    return line + length + 1 + strspn(line + length + 1, " \t");
}

static bool is_hop_field(const char *line)
{
    for (size_t i = 0; i < G_N_ELEMENTS(hop_fields); i++) {
        if (field_value(line, hop_fields[i]))
            return true;
    }
    return false;
}

/* Whether `text` is a token up to the first `end`. */
static bool is_token(const char *text, char end)
{
    const char *at = text;

    while (g_ascii_isalnum(*at) || (*at && strchr("!#$%&'*+-.^_`|~", *at)))
        at++;
    return at > text && *at == end;
}

/* The lines before the empty one, without trailing space; NULL if there are none or bad bytes. */
static GStrv split_lines(const GString *head)
{
    if (head->len > HTTP_HEAD_LIMIT)
        return NULL;
    for (size_t i = 0; i < head->len; i++) {
        char c = head->str[i];
        bool line_end = c == '\n' || (c == '\r' && head->str[i + 1] == '\n');

        if (g_ascii_iscntrl(c) && c != '\t' && !line_end)
            return NULL;
    }

    g_autofree char *text = g_strchomp(g_strdup(head->str));
    if (!*text)
        return NULL;

    GStrv lines = g_strsplit(text, "\n", -1);
    for (char **line = lines; *line; line++)
        g_strchomp(*line);
    return lines;
}

static bool parse_url(HttpRequest *request, const char *url, GError **error)
{
    static const char scheme[] = "http://";

    if (g_ascii_strncasecmp(url, scheme, strlen(scheme)) != 0)
        return text_fail(error, "this is a proxy: ask for a whole http:// URL, or use CONNECT");

    const char *start = url + strlen(scheme);
    const char *path = start + strcspn(start, "/?");
    g_autofree char *authority = g_strndup(start, path - start);
    if (!host_parse(authority, &request->target, error))
        return false;
    if (!request->target.port)
        request->target.port = HTTP_PORT;
    request->path = g_strconcat(*path == '/' ? "" : "/", path, NULL);
    return true;
}

static bool parse_request_line(HttpRequest *request, const char *line, GError **error)
{
    g_auto(GStrv) words = g_strsplit(line, " ", 3);

    if (g_strv_length(words) != 3 || !is_token(words[0], '\0') || strchr(line, '\t') ||
        (!g_str_equal(words[2], "HTTP/1.1") && !g_str_equal(words[2], "HTTP/1.0")))
        return text_fail(error, "expected METHOD TARGET HTTP/1.1");

    /* The answer is a copy of the request, with the password for an upstream proxy. */
    if (g_ascii_strcasecmp(words[0], "TRACE") == 0)
        return text_fail(error, "TRACE does not pass this proxy");
    request->method = g_strdup(words[0]);
    request->version = g_strdup(words[2]);

    /* In any case, or a lenient next hop would open a tunnel for what is a plain request here. */
    request->tunnel = g_ascii_strcasecmp(words[0], "CONNECT") == 0;
    if (!request->tunnel)
        return parse_url(request, words[1], error);
    if (!host_parse(words[1], &request->target, error))
        return false;
    return request->target.port || text_fail(error, "CONNECT needs HOST:PORT");
}

static bool parse_field(HttpRequest *request, const char *line, GError **error)
{
    const char *size = field_value(line, "Content-Length");
    const char *coding = field_value(line, "Transfer-Encoding");

    if (!is_token(line, ':'))
        return text_fail(error, "a header line is not NAME: VALUE");
    if (!size && !coding) {
        if (!is_hop_field(line) && !field_value(line, "Host"))
            g_string_append_printf(request->fields, "%s\r\n", line);
        return true;
    }

    if (request->body != HTTP_BODY_NONE)
        return text_fail(error, "the length of the body is given twice");
    request->body = size ? HTTP_BODY_SIZED : HTTP_BODY_CHUNKED;
    if (size && !g_ascii_string_to_unsigned(size, 10, 0, G_MAXINT64, &request->body_size, NULL))
        return text_fail(error, "Content-Length is not a number");
    if (coding && (g_ascii_strcasecmp(coding, "chunked") != 0 ||
                   g_strcmp0(request->version, "HTTP/1.1") != 0))
        return text_fail(error, "the only Transfer-Encoding is chunked, in HTTP/1.1");
    return true;
}

HttpRequest *http_request_parse(const GString *head, GError **error)
{
    g_auto(GStrv) lines = split_lines(head);

    if (!lines) {
        text_fail(error, "not an HTTP request");
        return NULL;
    }

    g_autoptr(HttpRequest) request = g_new0(HttpRequest, 1);
    request->fields = g_string_new(NULL);
    if (!parse_request_line(request, lines[0], error))
        return NULL;
    for (char **line = lines + 1; *line; line++) {
        if (!parse_field(request, *line, error))
            return NULL;
    }
    return g_steal_pointer(&request);
}

void http_request_free(HttpRequest *request)
{
    g_free(request->method);
    g_free(request->path);
    g_free(request->version);
    g_string_free(request->fields, TRUE);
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
    g_string_append_printf(head, "%s %s\r\nHost: %s\r\n%s%s", request->path, request->version,
                           authority, proxy_fields ? proxy_fields : "", request->fields->str);
    if (request->body == HTTP_BODY_SIZED)
        g_string_append_printf(head, "Content-Length: %" G_GUINT64_FORMAT "\r\n",
                               request->body_size);
    if (request->body == HTTP_BODY_CHUNKED)
        g_string_append(head, "Transfer-Encoding: chunked\r\n");
    return g_string_free(g_string_append(head, "Connection: close\r\n\r\n"), FALSE);
}

char *http_response_head(const GString *head, bool *final)
{
    g_auto(GStrv) lines = split_lines(head);

    if (!lines || !g_pattern_match_simple("HTTP/1.? *", lines[0]))
        return NULL;
    *final = !g_pattern_match_simple("HTTP/1.? 1*", lines[0]);

    /* The status line stays as it came: some clients insist on a space before an empty reason. */
    GString *text = g_string_new_len(head->str, (gssize)strcspn(head->str, "\r\n"));
    g_string_append(text, "\r\n");
    for (char **line = lines + 1; *line; line++) {
        if (!is_hop_field(*line))
            g_string_append_printf(text, "%s\r\n", *line);
    }
    return g_string_free(g_string_append(text, *final ? "Connection: close\r\n\r\n" : "\r\n"),
                         FALSE);
}

bool http_chunk_size(const GString *line, guint64 *size)
{
    size_t length = strspn(line->str, "0123456789abcdefABCDEF");
    g_autofree char *digits = g_strndup(line->str, length);
    char next = line->str[length + strspn(line->str + length, " \t")];

    return (next == ';' || next == '\r' || next == '\n') &&
           g_ascii_string_to_unsigned(digits, 16, 0, G_MAXINT64, size, NULL);
}
