/* Everything that the proxy parses. What it accepts must mean the same when it is read again. */
#include <stdint.h>
#include <string.h>

#include "launcher/plan/address.h"
#include "launcher/proxy/http.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static void check_same_host(const Host *one, const Host *other)
{
    g_assert_cmpstr(one->name, ==, other->name);
    g_assert_cmpuint(one->port, ==, other->port);
    g_assert_true(one->is_address == other->is_address);
}

static size_t occurrences(const char *text, const char *part)
{
    size_t count = 0;

    for (const char *at = strcasestr(text, part); at; at = strcasestr(at + 1, part))
        count++;
    return count;
}

static void check_lines(const char *text)
{
    g_assert_true(strstr(text, "\r\n\r\n") == text + strlen(text) - 4);
    g_assert_cmpuint(occurrences(text, "\n"), ==, occurrences(text, "\r\n"));
    g_assert_cmpuint(occurrences(text, "\r"), ==, occurrences(text, "\r\n"));
    g_assert_cmpuint(
        occurrences(text, "\nContent-Length:") + occurrences(text, "\nTransfer-Encoding:"), <=, 1);
}

static void check_same_body(const HttpMessage *one, const HttpMessage *other)
{
    g_assert_true(one->body == other->body && one->body_size == other->body_size);
}

static void check_passed_head(const HttpRequest *request)
{
    g_autofree char *text = http_request_head(request, "");
    g_autoptr(GString) head = g_string_new(text);
    g_autoptr(HttpRequest) again = http_request_parse(head, NULL);

    check_lines(text);
    g_assert_cmpuint(occurrences(text, "\nHost:"), ==, 1);
    g_assert_nonnull(again);
    check_same_host(&again->target, &request->target);
    check_same_body(&again->message, &request->message);
}

static void check_as_response(const GString *input)
{
    g_autoptr(GString) get = g_string_new("GET http://a.example/ HTTP/1.1\r\n\r\n");
    g_autoptr(HttpRequest) request = http_request_parse(get, NULL);
    g_autoptr(HttpResponse) response = http_response_parse(input, request, NULL);
    g_autofree char *last = http_last_chunk(&request->message, input);

    if (last)
        check_lines(last);
    if (!response)
        return;

    g_autofree char *text = http_response_head(response, request);
    g_autoptr(GString) head = g_string_new(text);
    g_autoptr(HttpResponse) again = http_response_parse(head, request, NULL);
    check_lines(text);
    g_assert_true(again && again->status == response->status);
    check_same_body(&again->message, &response->message);
}

static void check_target(const Host *target)
{
    g_autofree char *text = host_text(target);
    HostPattern pattern;

    g_assert_true(target->port != 0 && host_pattern_parse(text, &pattern, NULL));
    g_assert_false(pattern.wildcard);
    check_same_host(&pattern.host, target);
    g_assert_true(target->is_address == (g_strcmp0(address_class(target), "unknown") != 0));
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    g_autoptr(GString) input = g_string_new_len((const char *)data, (gssize)size);
    g_autoptr(GError) error = NULL;
    g_autoptr(HttpRequest) request = http_request_parse(input, &error);
    HostPattern pattern;
    guint64 chunk = 0;

    g_assert_true(!request != !error);
    if (request && !request->for_proxy)
        check_target(&request->target);
    if (request && !request->for_proxy && !request->tunnel)
        check_passed_head(request);
    check_as_response(input);
    http_chunk_size(input, &chunk);
    host_pattern_parse(input->str, &pattern, NULL);
    return 0;
}
