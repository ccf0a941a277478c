/* Nothing here is resolved or connected to. */
#include "launcher/proxy/upstream.h"
#include "tests/unit/net/common.h"

#define BOTH "all_proxy=proxy.example:3128|"

static Upstreams *upstreams_of(const char *variables, GError **error)
{
    g_auto(GStrv) environment = g_strsplit(variables, "|", -1);

    return upstreams_new(environment, error);
}

static void variables_choose_the_way(G_GNUC_UNUSED void **state)
{
    static const struct {
        const char *variables;
        const char *target;
        bool tunnel;
        bool upstream;
    } rows[] = {
        {"A=b", "a.example:443", true, false},
        {"HTTPS_PROXY=http://proxy.example/", "a.example:443", true, true},
        {"https_proxy=|HTTPS_PROXY=proxy.example", "a.example:443", true, false},
        {"https_proxy=proxy.example", "a.example:8080", false, false},
        {"http_proxy=proxy.example", "a.example:8080", false, true},
        {"http_proxy=proxy.example", "a.example:443", true, false},
        {"http_proxy=http://[::1]:3128", "a.example:80", true, true},
        {BOTH, "a.localhost:443", true, false},
        {BOTH, "127.1.2.3:443", true, false},
        {BOTH, "[::1]:443", true, false},
        {BOTH, "0.0.0.0:80", false, false},
        {BOTH, "192.0.2.3:443", true, true},
        {BOTH "no_proxy=*", "a.example:443", true, false},
        {BOTH "NO_PROXY=x, A.example,", "b.a.example:443", true, false},
        {BOTH "no_proxy=.a.example", "b.a.example:443", true, false},
        {BOTH "no_proxy=a.example", "ba.example:443", true, true},
        {BOTH "no_proxy=a.example:80", "a.example:80", false, false},
        {BOTH "no_proxy=a.example:80", "a.example:443", true, true},
        {BOTH "no_proxy=192.0.2.0/24", "192.0.2.3:443", true, false},
        {BOTH "no_proxy=2001:db8::1", "[2001:db8::1]:443", true, false},
    };

    for (size_t i = 0; i < G_N_ELEMENTS(rows); i++) {
        g_autoptr(Upstreams) upstreams = upstreams_of(rows[i].variables, NULL);
        const HttpRequest request = {.target = host_of(rows[i].target), .tunnel = rows[i].tunnel};

        assert_non_null(upstreams);
        if ((upstreams_choose(upstreams, &request) != NULL) != rows[i].upstream)
            fail_msg("%s for %s", rows[i].variables, rows[i].target);
    }
}

static void errors_name_the_variable_and_no_password(G_GNUC_UNUSED void **state)
{
    static const char *const rows[][2] = {
        {"https_proxy=https://me:secret@proxy.example", "$https_proxy: https:// proxies"},
        {"http_proxy=http://me:secret@proxy.example:x", "$http_proxy is not"},
        {"all_proxy=http://me:secret@", "$all_proxy is not"},
    };

    for (size_t i = 0; i < G_N_ELEMENTS(rows); i++) {
        g_autoptr(GError) error = NULL;

        assert_null(upstreams_of(rows[i][0], &error));
        expect_within(error->message, rows[i][1]);
        assert_null(strstr(error->message, "secret"));
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(variables_choose_the_way),
        cmocka_unit_test(errors_name_the_variable_and_no_password),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
