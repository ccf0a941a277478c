#include "launcher/plan/net.h"
#include "tests/unit/net/common.h"

/* "--net=none" is an option, "net=none" a line of a file, and "+net=none" a line of a profile. */
static Rule *rule_of(const char *word)
{
    const char *name = word + strspn(word, "-+");
    RuleVerb verb = RULE_NET;

    while (!g_str_has_prefix(name, rule_verb_name(verb)))
        verb++;

    Rule *rule = rule_new(verb, strchr(name, '=') + 1, word[0] == '-' ? "option" : "f:1", NULL);
    assert_non_null(rule);
    rule->source = word[0] == '+' ? RULE_FROM_PROFILE : RULE_FROM_USER;
    return rule;
}

static GPtrArray *rules_of(const char *list)
{
    g_auto(GStrv) words = g_strsplit(list, " ", -1);
    GPtrArray *rules = g_ptr_array_new_with_free_func((GDestroyNotify)rule_free);

    for (char **word = words; *word; word++)
        g_ptr_array_add(rules, rule_of(*word));
    return rules;
}

static char *outcome(const char *list, bool sealed)
{
    g_autoptr(GPtrArray) rules = rules_of(list);
    g_autoptr(GError) error = NULL;
    NetPlan net;
    bool ok = net_plan_init(&net, rules, sealed, &error);
    GString *text = g_string_new(net.isolated ? "isolated" : "host");

    if (net.connected)
        g_string_assign(text, net.lan ? "lan" : "public");
    if (net.proxy_port)
        g_string_append_printf(text, " proxy %u", net.proxy_port);
    for (guint i = 0; i < net.hosts->len; i++)
        g_string_append_printf(text, " %s", ((const Rule *)net.hosts->pdata[i])->value);
    if (net_plan_needs_bridge(&net))
        g_string_append_printf(text, " ports %u", net.forwarded->len + net.published->len);
    if (!ok)
        g_string_assign(text, error->message);
    net_plan_clear(&net);
    return g_string_free(text, FALSE);
}

static void rules_combine(G_GNUC_UNUSED void **state)
{
    static const char *const rows[][2] = {
        {"", "public ports 0"},
        {"--net=lan", "lan ports 0"},
        {"allow-host=a --net=public", "public ports 0"},
        {"net=lan --allow-host=a", "isolated proxy 3128 a ports 0"},
        {"--forward=1 --forward=localhost:1 --forward=[::1]:1 --forward=db:1", "public ports 2"},
        {"forward=db:1 --net=none", "isolated"},
        {"--net=host --publish=1:2", "host ports 1"},
        {"--forward=[::2]", "--forward [::2]: expected PORT or HOST:PORT"},
        {"--publish=1:2:3", "--publish 1:2:3: the port is not a number from 1 to 65535"},
        {"--net=lan --allow-host=a",
         "--allow-host a: --net lan reaches every host; leave out one of the two"},
        {"--net=none", "isolated"},
        {"net=none --net=host", "host"},
        {"--allow-host=a", "isolated proxy 3128 a ports 0"},
        {"+allow-host=p", "public ports 0"},
        {"+allow-host=p --allow-host=a", "isolated proxy 3128 a ports 0"},
        {"+allow-host=p allow-host=a --net=profile", "isolated proxy 3128 p a ports 0"},
        {"net=profile", "isolated proxy 3128 ports 0"},
        {"allow-host=a --net=host", "host"},
        {"allow-host=a --net=none", "isolated"},
        {"net=host --allow-host=a", "isolated proxy 3128 a ports 0"},
        {"allow-host=b --allow-host=a --net=none", "isolated proxy 3128 a ports 0"},
        {"--net=host --forward=1 --publish=2", "host"},
        {"--net=none --forward=1 --forward=1 --publish=2", "isolated ports 2"},
        {"--allow-host=a --forward=3128 --publish=3129", "isolated proxy 3130 a ports 2"},
        {"--allow-host=a --net=host",
         "--allow-host a: --net host reaches every host; leave out one of the two"},
        {"--net=profile",
         "--net profile: no profile in use lists a host; add --profile or --allow-host"},
        {"forward=0", "f:1: forward 0: the port is not a number from 1 to 65535"},
        {"--publish=65536", "--publish 65536: the port is not a number from 1 to 65535"},
        {"+allow-host=a:x", "f:1: allow-host a:x: the port is not a number from 1 to 65535"},
        {"allow-host=https://a net=none",
         "f:1: allow-host https://a: expected HOST or HOST:PORT, not a URL or a network"},
        {"forward=1 publish=1", "f:1: publish 1: a port cannot be both forwarded and published"},
    };

    for (size_t i = 0; i < G_N_ELEMENTS(rows); i++) {
        g_autofree char *text = outcome(rows[i][0], false);

        expect_text(rows[i][0], text, rows[i][1]);
    }
}

static void a_sealed_run_has_no_network_unless_asked(G_GNUC_UNUSED void **state)
{
    g_autofree char *plain = outcome("", true);
    g_autofree char *asked = outcome("--net=host", true);

    assert_string_equal(plain, "isolated");
    assert_string_equal(asked, "host");
}

static void ports_are_bounded(G_GNUC_UNUSED void **state)
{
    g_autoptr(GString) list = g_string_new("--net=none");

    for (int port = 1; port <= 65; port++)
        g_string_append_printf(list, " --forward=%d", port);

    g_autofree char *text = outcome(list->str, false);
    assert_string_equal(text, "--forward 65: more than 64 such ports");
}

static void the_environment_follows_the_plan(G_GNUC_UNUSED void **state)
{
    static const char *const rows[][3] = {
        {"", "HTTPS_PROXY", "callers"},
        {"--net=none", "HTTPS_PROXY", NULL},
        {"--net=none", "no_proxy", NULL},
        {"--allow-host=a", "HTTPS_PROXY", "http://127.0.0.1:3128"},
        {"--allow-host=a", "http_proxy", "http://127.0.0.1:3128"},
        {"--allow-host=a", "all_proxy", NULL},
        {"--allow-host=a", "NO_PROXY", "localhost,127.0.0.1,::1,0.0.0.0"},
        {"--allow-host=127.0.0.1:81", "no_proxy", "localhost,::1,0.0.0.0"},
        {"--allow-host=a.localhost", "no_proxy", "127.0.0.1,::1,0.0.0.0"},
    };

    for (size_t i = 0; i < G_N_ELEMENTS(rows); i++) {
        g_autoptr(GPtrArray) rules = rules_of(rows[i][0]);
        g_auto(GStrv) environment =
            g_strsplit("HTTPS_PROXY=callers all_proxy=x no_proxy=*", " ", 0);
        NetPlan net;

        assert_true(net_plan_init(&net, rules, false, NULL));
        environment = net_plan_environment(&net, environment);
        expect_text(rows[i][0], g_environ_getenv(environment, rows[i][1]), rows[i][2]);
        net_plan_clear(&net);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(rules_combine),
        cmocka_unit_test(a_sealed_run_has_no_network_unless_asked),
        cmocka_unit_test(ports_are_bounded),
        cmocka_unit_test(the_environment_follows_the_plan),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
