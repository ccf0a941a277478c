#include "launcher/proxy/http.h"
#include "tests/unit/net/common.h"

#define POST "POST http://a.example/ HTTP/1.1\r\n"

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
        {"GET HTTP://A.example:80 HTTP/1.0\n\n",
         "GET / HTTP/1.0\r\nHost: a.example\r\nConnection: close\r\n\r\n"},
        {"GET http://[::1]:81?q=@b HTTP/1.1\r\nhOST: b.example\r\nHost: c.example\r\nX: y \r\n\r\n",
         "GET /?q=@b HTTP/1.1\r\nHost: [::1]:81\r\nX: y\r\nConnection: close\r\n\r\n"},
        {POST "Connection: Upgrade\r\nUpgrade: h2c\r\nProxy-Authorization: x\r\n"
              "Proxy-Connection: keep-alive\r\ncontent-length:\t007\r\n\r\n",
         "POST / HTTP/1.1\r\nHost: a.example\r\nContent-Length: 7\r\nConnection: close\r\n\r\n"},
        {POST "Transfer-Encoding: Chunked\r\n\r\n",
         "POST / HTTP/1.1\r\nHost: a.example\r\nTransfer-Encoding: chunked\r\n"
         "Connection: close\r\n\r\n"},
    };

    for (size_t i = 0; i < G_N_ELEMENTS(rows); i++) {
        g_autoptr(HttpRequest) request = parse(rows[i][0]);
        g_autofree char *head = http_request_head(request, NULL);

        expect_text(rows[i][0], head, rows[i][1]);
    }
}

static void another_proxy_gets_the_whole_url(G_GNUC_UNUSED void **state)
{
    g_autoptr(HttpRequest) request = parse("GET http://a.example:81/x HTTP/1.1\r\n\r\n");
    g_autofree char *head = http_request_head(request, "P: q\r\n");

    assert_string_equal(head, "GET http://a.example:81/x HTTP/1.1\r\nHost: a.example:81\r\n"
                              "P: q\r\nConnection: close\r\n\r\n");
}

static void what_could_be_read_in_two_ways_is_refused(G_GNUC_UNUSED void **state)
{
    static const char *const heads[] = {
        "\r\n",
        "GET / HTTP/1.1\r\nHost: a.example\r\n\r\n",
        "GET https://a.example/ HTTP/1.1\r\n\r\n",
        "GET http://a.example@b.example/ HTTP/1.1\r\n\r\n",
        "GET http://a.example\\.b.example/ HTTP/1.1\r\n\r\n",
        "GET http://a.example#.b.example/ HTTP/1.1\r\n\r\n",
        "GET http:///a.example HTTP/1.1\r\n\r\n",
        "GET  http://a.example/ HTTP/1.1\r\n\r\n",
        "GET http://a.example/ x HTTP/1.1\r\n\r\n",
        "GET http://a.example/\tx HTTP/1.1\r\n\r\n",
        "GET http://a.example/ HTTP/2.0\r\n\r\n",
        "GET http://a.example/\r\n\r\n",
        "CONNECT a.example HTTP/1.1\r\n\r\n",
        "Connect http://a.example/ HTTP/1.1\r\n\r\n",
        (POST "X: y\rHost: b.example\r\n\r\n"),
        (POST "X: y\r\n Host: b.example\r\n\r\n"),
        (POST "Host : b.example\r\n\r\n"),
        (POST ": x\r\n\r\n"),
        (POST "Content-Length: 1\r\nContent-Length: 1\r\n\r\n"),
        (POST "Content-Length: 1\r\nTransfer-Encoding: chunked\r\n\r\n"),
        (POST "Content-Length: 1, 1\r\n\r\n"),
        (POST "Content-Length: +1\r\n\r\n"),
        (POST "Content-Length: -1\r\n\r\n"),
        (POST "Content-Length:\r\n\r\n"),
        (POST "Content-Length: 18446744073709551615\r\n\r\n"),
        (POST "Transfer-Encoding: gzip, chunked\r\n\r\n"),
        "POST http://a.example/ HTTP/1.0\r\nTransfer-Encoding: chunked\r\n\r\n",
    };
    static const char with_nul[] = POST "X: y\0z\r\n\r\n";
    g_autoptr(GString) head = g_string_new_len(with_nul, sizeof with_nul - 1);

    assert_null(http_request_parse(head, NULL));
    for (size_t i = 0; i < G_N_ELEMENTS(heads); i++) {
        g_autoptr(HttpRequest) request = parse(heads[i]);

        if (request)
            fail_msg("%s was accepted", heads[i]);
    }
}

static void only_a_final_response_closes(G_GNUC_UNUSED void **state)
{
    static const struct {
        const char *head;
        const char *passed;
        bool final;
    } rows[] = {
        {"HTTP/1.1 100 Continue\r\n\r\n", "HTTP/1.1 100 Continue\r\n\r\n", false},
        {"HTTP/1.1 200 \nconnection: keep-alive\nKeep-Alive: 5\nA: b\n\n",
         "HTTP/1.1 200 \r\nA: b\r\nConnection: close\r\n\r\n", true},
        {"SSH-2.0\r\n\r\n", NULL, false},
    };

    for (size_t i = 0; i < G_N_ELEMENTS(rows); i++) {
        g_autoptr(GString) head = g_string_new(rows[i].head);
        bool final = false;
        g_autofree char *passed = http_response_head(head, &final);

        expect_text(rows[i].head, passed, rows[i].passed);
        assert_int_equal(final, rows[i].final);
    }
}

static void chunk_sizes(G_GNUC_UNUSED void **state)
{
    static const struct {
        const char *line;
        gint64 size;
    } rows[] = {
        {"0\r\n", 0},   {"1aF ;x=y\r\n", 0x1af}, {"\r\n", -1},    {"0x1\r\n", -1},
        {"-1\r\n", -1}, {" 1\r\n", -1},          {"1 1\r\n", -1}, {"ffffffffffffffff\r\n", -1},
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
        cmocka_unit_test(only_a_final_response_closes),
        cmocka_unit_test(chunk_sizes),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
