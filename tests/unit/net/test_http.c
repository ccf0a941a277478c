#include "launcher/proxy/http.h"
#include "tests/unit/net/common.h"

#define POST "POST http://a.example/ HTTP/1.1\r\n"
#define OPTIONS "OPTIONS http://a.example HTTP/1.1\r\n"
#define OK "HTTP/1.1 200 OK\r\nDate: d\r\n"

/* What follows the target, and the last fields, in most heads that are sent. */
#define SENT " HTTP/1.1\r\nHost: a.example\r\n"
#define END "Via: 1.1 wsfs\r\nConnection: close\r\n\r\n"

static HttpRequest *parse(const char *text)
{
    g_autoptr(GString) head = g_string_new(text);
    g_autoptr(GError) error = NULL;
    HttpRequest *request = http_request_parse(head, &error);

    assert_true(!request != !error);
    return request;
}

static void connect_names_its_target(G_GNUC_UNUSED void **state)
{
    g_autoptr(HttpRequest) request = parse("connect A.example.:22 HTTP/1.0\nHost: b.example\n\n");

    assert_true(request->tunnel);
    assert_string_equal(request->target.name, "a.example");
    assert_int_equal(request->target.port, 22);
}

static void requests_are_written_afresh(G_GNUC_UNUSED void **state)
{
    static const char *const rows[][2] = {
        {"\r\n\nGET HTTP://A.example:80 HTTP/1.0\nExpect: 100-continue\nTE: trailers\n\n",
         "GET /" SENT "Via: 1.0 wsfs\r\nConnection: close\r\n\r\n"},
        {"GET http://[::1]:81?q=@b HTTP/1.1\r\nhOST: b.example\r\nX: y \r\n\r\n",
         "GET /?q=@b HTTP/1.1\r\nHost: [::1]:81\r\nX: y\r\n" END},
        {"GET http://a.example:/%2f/../ HTTP/1.2\r\nVia: 1.0 fred\r\nMax-Forwards: 0\r\n\r\n",
         "GET /%2f/../" SENT "Via: 1.0 fred\r\nMax-Forwards: 0\r\nVia: 1.2 wsfs\r\n"
         "Connection: close\r\n\r\n"},
        {POST "Connection: Upgrade\r\nUpgrade: h2c\r\nProxy-Authorization: x\r\n"
              "Proxy-Connection: keep-alive\r\ncontent-length:\t007\r\n\r\n",
         "POST /" SENT "Content-Length: 7\r\n" END},
        {POST "A: 1\r\nConnection: ,a ,\tHost\r\nAb: 2\r\nconnection: B,content-length\r\nb: 3\r\n"
              "Ab: 4\r\nContent-Length: 1\r\n\r\n",
         "POST /" SENT "Ab: 2\r\nAb: 4\r\nContent-Length: 1\r\n" END},
        {POST "Transfer-Encoding: , Chunked\r\nTE: gzip, Trailers\r\n\r\n",
         "POST /" SENT "Transfer-Encoding: chunked\r\nVia: 1.1 wsfs\r\nTE: trailers\r\n"
         "Connection: TE, close\r\n\r\n"},
        {OPTIONS "Max-Forwards: 1\r\n\r\n", "OPTIONS *" SENT "Max-Forwards: 0\r\n" END},
        {"OPTIONS http://a.example/ HTTP/1.1\r\nMax-Forwards: 99999999999999999999\r\n\r\n",
         "OPTIONS /" SENT "Max-Forwards: 9223372036854775806\r\n" END},
        {OPTIONS "Max-Forwards: 00\r\n\r\n", NULL},
        {"OPTIONS * HTTP/1.1\r\n\r\n", NULL},
    };

    for (size_t i = 0; i < G_N_ELEMENTS(rows); i++) {
        g_autoptr(HttpRequest) request = parse(rows[i][0]);
        g_autofree char *head = request->for_proxy ? NULL : http_request_head(request, NULL);

        expect_text(rows[i][0], head, rows[i][1]);
    }
}

static void another_proxy_gets_the_whole_url(G_GNUC_UNUSED void **state)
{
    g_autoptr(HttpRequest) request = parse("GET http://a.example:81/x HTTP/1.1\r\n\r\n");
    g_autoptr(HttpRequest) options = parse(OPTIONS "\r\n");
    g_autofree char *head = http_request_head(request, "P: q\r\n");
    g_autofree char *pathless = http_request_head(options, "");

    assert_string_equal(head,
                        "GET http://a.example:81/x HTTP/1.1\r\nHost: a.example:81\r\nP: q\r\n" END);
    assert_string_equal(pathless, "OPTIONS http://a.example" SENT END);
}

static void expect_rejected(const char *text, size_t size, int status)
{
    g_autoptr(GString) head = g_string_new_len(text, (gssize)size);
    g_autoptr(GError) error = NULL;
    g_autoptr(HttpRequest) request = http_request_parse(head, &error);

    if (request || error->code != status)
        fail_msg("%s did not get %d", text, status);
}

static void what_could_be_read_in_two_ways_is_refused(G_GNUC_UNUSED void **state)
{
    static const char *const heads[] = {
        "\r\n",
        "GET / HTTP/1.1\r\nHost: a.example\r\n\r\n",
        "GET * HTTP/1.1\r\n\r\n",
        "GET https://a.example/ HTTP/1.1\r\n\r\n",
        "GET http://a.example@b.example/ HTTP/1.1\r\n\r\n",
        "GET http://a.example\\.b.example/ HTTP/1.1\r\n\r\n",
        "GET http://a.example#.b.example/ HTTP/1.1\r\n\r\n",
        "GET http:///a.example HTTP/1.1\r\n\r\n",
        "GET  http://a.example/ HTTP/1.1\r\n\r\n",
        "GET http://a.example/ x HTTP/1.1\r\n\r\n",
        "GET http://a.example/\tx HTTP/1.1\r\n\r\n",
        "GET http://a.example/ HTTP/1.x\r\n\r\n",
        "GET http://a.example/\r\n\r\n",
        "CONNECT a.example HTTP/1.1\r\n\r\n",
        "Connect http://a.example/ HTTP/1.1\r\n\r\n",
        (OPTIONS "Max-Forwards: -1\r\n\r\n"),
        (OPTIONS "Max-Forwards: 1\r\nMax-Forwards: 2\r\n\r\n"),
        (POST "X: y\rHost: b.example\r\n\r\n"),
        (POST "X: y\r\n Host: b.example\r\n\r\n"),
        (POST "Host : b.example\r\n\r\n"),
        (POST "Host: a.example\r\nHost: b.example\r\n\r\n"),
        (POST ": x\r\n\r\n"),
        (POST "Content-Length: 1\r\nContent-Length: 1\r\n\r\n"),
        (POST "Content-Length: 1\r\nTransfer-Encoding: chunked\r\n\r\n"),
        (POST "Content-Length: 1, 1\r\n\r\n"),
        (POST "Content-Length: +1\r\n\r\n"),
        (POST "Content-Length: -1\r\n\r\n"),
        (POST "Content-Length:\r\n\r\n"),
        (POST "Content-Length: 18446744073709551615\r\n\r\n"),
        (POST "Transfer-Encoding: chunked, gzip\r\n\r\n"),
        (POST "Transfer-Encoding:\r\n\r\n"),
        "POST http://a.example/ HTTP/1.0\r\nTransfer-Encoding: chunked\r\n\r\n",
    };
    static const char with_nul[] = POST "X: y\0z\r\n\r\n";

    expect_rejected(with_nul, sizeof with_nul - 1, 400);
    for (size_t i = 0; i < G_N_ELEMENTS(heads); i++)
        expect_rejected(heads[i], strlen(heads[i]), 400);
}

static void what_is_not_implemented_says_so(G_GNUC_UNUSED void **state)
{
    static const struct {
        const char *head;
        int status;
    } rows[] = {
        {POST "Transfer-Encoding: gzip, chunked\r\n\r\n", 501},
        {"TRACE http://a.example/ HTTP/1.1\r\n\r\n", 501},
        {"PRI * HTTP/2.0\r\n\r\n", 505},
    };

    for (size_t i = 0; i < G_N_ELEMENTS(rows); i++)
        expect_rejected(rows[i].head, strlen(rows[i].head), rows[i].status);
}

static void responses_are_written_afresh(G_GNUC_UNUSED void **state)
{
    static const char *const get = "GET http://a.example/ HTTP/1.1\n\n";
    static const char *const old = "GET http://a.example/ HTTP/1.0\n\n";
    static const char *const head = "HEAD http://a.example/ HTTP/1.1\n\n";
    const struct {
        const char *request;
        const char *received;
        const char *passed;
        HttpBody body;
    } rows[] = {
        {get, "HTTP/1.1 100 Continue\r\nContent-Length: 1\r\n\r\n",
         "HTTP/1.1 100 Continue\r\nVia: 1.1 wsfs\r\n\r\n", HTTP_BODY_NONE},
        {get, "HTTP/1.0 200\nDate: d\nconnection: keep-alive, b\nKeep-Alive: 5\nB: c\n\n",
         "HTTP/1.1 200 \r\nDate: d\r\nVia: 1.0 wsfs\r\nConnection: close\r\n\r\n",
         HTTP_BODY_TO_END},
        {get, OK "A \t: b\r\n\tc\r\nProxy-Authenticate: x\r\nContent-Length: 2, 2\r\n\r\n",
         OK "A: b c\r\nContent-Length: 2\r\n" END, HTTP_BODY_SIZED},
        {get, OK "Content-Length: 2\r\nTransfer-Encoding: chunked\r\n\r\n",
         OK "Transfer-Encoding: chunked\r\n" END, HTTP_BODY_CHUNKED},
        {old, OK "Transfer-Encoding: chunked\r\n\r\n", OK END, HTTP_BODY_CHUNKED},
        {head, OK "Content-Length: 2\r\n\r\n", OK "Content-Length: 2\r\n" END, HTTP_BODY_NONE},
        {get, "HTTP/1.1 304 Same\r\nDate: d\r\nContent-Length: 2\r\n\r\n",
         "HTTP/1.1 304 Same\r\nDate: d\r\nContent-Length: 2\r\n" END, HTTP_BODY_NONE},
        {get, "HTTP/1.1 204 None\r\nDate: d\r\nContent-Length: 2\r\n\r\n",
         "HTTP/1.1 204 None\r\nDate: d\r\n" END, HTTP_BODY_NONE},
        {get, OK "Content-Length: 2\r\nContent-Length: 3\r\n\r\n", NULL, 0},
        {get, OK "Transfer-Encoding: gzip\r\n\r\n", NULL, 0},
        {get, OK "no field\r\n\r\n", NULL, 0},
        {get, "HTTP/1.1 200 OK\r\n A: b\r\n\r\n", NULL, 0},
        {get, "HTTP/1.0 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n", NULL, 0},
        {get, "HTTP/1.1 101 Switching\r\n\r\n", NULL, 0},
        {get, "HTTP/1.1 407 Who\r\n\r\n", NULL, 0},
        {get, "HTTP/1.1 1000 Many\r\n\r\n", NULL, 0},
        {get, "SSH-2.0\r\n\r\n", NULL, 0},
    };

    for (size_t i = 0; i < G_N_ELEMENTS(rows); i++) {
        g_autoptr(HttpRequest) request = parse(rows[i].request);
        g_autoptr(GString) received = g_string_new(rows[i].received);
        g_autoptr(HttpResponse) response = http_response_parse(received, request, NULL);
        g_autofree char *passed = response ? http_response_head(response, request) : NULL;

        expect_text(rows[i].received, passed, rows[i].passed);
        assert_true(!response || response->message.body == rows[i].body);
    }
}

static void trailers_pass_but_for_what_belongs_in_a_head(G_GNUC_UNUSED void **state)
{
    static const char *const rows[][2] = {
        {"\r\n", "0\r\n\r\n"},
        {"Sum:1\nHop: 2\nHost: b\nContent-Length: 3\nTransfer-Encoding: x\n\n",
         "0\r\nSum: 1\r\n\r\n"},
        {"GET / HTTP/1.1\r\n\r\n", NULL},
        {"A: b\rC: d\r\n\r\n", NULL},
    };
    g_autoptr(HttpRequest) request = parse(POST "Connection: hop\r\n\r\n");

    for (size_t i = 0; i < G_N_ELEMENTS(rows); i++) {
        g_autoptr(GString) trailer = g_string_new(rows[i][0]);
        g_autofree char *last = http_last_chunk(&request->message, trailer);

        expect_text(rows[i][0], last, rows[i][1]);
    }
}

static void chunk_sizes(G_GNUC_UNUSED void **state)
{
    static const struct {
        const char *line;
        gint64 size;
    } rows[] = {
        {"0\r\n", 0},     {"1aF ;x=y\r\n", 0x1af}, {"\r\n", -1},    {"0x1\r\n", -1},
        {"-1\r\n", -1},   {" 1\r\n", -1},          {"1 1\r\n", -1}, {"ffffffffffffffff\r\n", -1},
        {"1\rx\r\n", -1},
    };

    for (size_t i = 0; i < G_N_ELEMENTS(rows); i++) {
        g_autoptr(GString) line = g_string_new(rows[i].line);
        guint64 size = 0;

        assert_int_equal(http_chunk_size(line, &size), rows[i].size >= 0);
        assert_int_equal(size, MAX(rows[i].size, 0));
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(connect_names_its_target),
        cmocka_unit_test(requests_are_written_afresh),
        cmocka_unit_test(another_proxy_gets_the_whole_url),
        cmocka_unit_test(what_could_be_read_in_two_ways_is_refused),
        cmocka_unit_test(what_is_not_implemented_says_so),
        cmocka_unit_test(responses_are_written_afresh),
        cmocka_unit_test(trailers_pass_but_for_what_belongs_in_a_head),
        cmocka_unit_test(chunk_sizes),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
