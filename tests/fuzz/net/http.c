/* Everything that the proxy parses. What it accepts must mean the same when it is read again. */
#include <stdint.h>
#include <string.h>

#include "launcher/proxy/address.h"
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

static void check_passed_head(const HttpRequest *request)
{
    g_autofree char *text = http_request_head(request, "");
    g_autoptr(GString) head = g_string_new(text);
    g_autoptr(HttpRequest) again = http_request_parse(head, NULL);

    g_assert_true(strstr(text, "\r\n\r\n") == text + head->len - 4);
    g_assert_cmpuint(occurrences(text, "\n"), ==, occurrences(text, "\r\n"));
    g_assert_cmpuint(occurrences(text, "\r"), ==, occurrences(text, "\r\n"));
    g_assert_cmpuint(occurrences(text, "\nHost:"), ==, 1);
    if (head->len > HTTP_HEAD_LIMIT)
        return;
    g_assert_nonnull(again);
    check_same_host(&again->target, &request->target);
    g_assert_true(again->body == request->body && again->body_size == request->body_size);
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
    bool final = false;

    g_assert_true(!request != !error);
    if (request)
        check_target(&request->target);
    if (request && !request->tunnel)
        check_passed_head(request);
    g_free(http_response_head(input, &final));
    http_chunk_size(input, &chunk);
    host_pattern_parse(input->str, &pattern, NULL);
    return 0;
}
