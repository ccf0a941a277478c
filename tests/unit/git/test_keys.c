/* The allow-list of config changes. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#include <string.h>

#include "policy/git/keys.h"

#define ORIGIN "[remote \"origin\"]url=https://h/r\n"
#define FORK "[remote \"fork\"]url=/srv/r\n"
#define TRACKS(remote) "[branch \"b\"]remote=" remote "\n"
#define URL(url) "[remote \"new\"]url=" url "\n"

enum {
    NOWHERE = 0,
    OWN = 1,
    NESTED = 2,
    BOTH = OWN | NESTED,
};

static const struct {
    const char *before;
    const char *after;
    int allowed;
} cases[] = {
    {"", URL("https://user@h:8443/r.git"), NESTED},
    {"", URL("https://user:token@h/r.git"), NOWHERE},
    {"", URL("ssh://git@h/r"), NESTED},
    {"", URL("git@h:r"), NESTED},
    {"", URL("http://h/r"), NESTED},
    {"", URL("/srv/r"), NESTED},
    {"", URL("ext::sh"), NOWHERE},
    {"", URL("evil://h/r"), NOWHERE},
    {"", URL("ssh://-oProxyCommand=x/r"), NOWHERE},
    {"", URL("ssh://u@-oProxyCommand/r"), NOWHERE},
    {"", URL("ssh://%2doProxyCommand/r"), NOWHERE},
    {"", URL("h:-r"), NOWHERE},
    {"", URL("dir/x:y"), NOWHERE},
    {"", URL("https://h/r\\nhost=x"), NOWHERE},
    {"", "[remote \"new\"]url\n", NOWHERE},
    {"", "[remote \"--upload-pack=x\"]url=https://h/r\n", NOWHERE},
    {"", "[remote \".\"]url=https://h/r\n", NOWHERE},
    {"", "[remote \"dir\"]fetch=a:b\n", NOWHERE},
    {"", URL("/srv/r") "promisor=true\n", NOWHERE},
    {"", URL("https://h/r") "promisor=true\n", NESTED},
    {ORIGIN, ORIGIN "url=https://other/r\n", NOWHERE},
    {ORIGIN, ORIGIN "pushurl=https://other/r\n", NOWHERE},
    {ORIGIN, ORIGIN URL("https://other/r"), NOWHERE},
    {ORIGIN, ORIGIN "fetch=+refs/heads/*:refs/heads/*\n", NESTED},
    {ORIGIN, ORIGIN TRACKS("https://other/r"), NOWHERE},
    {ORIGIN, ORIGIN TRACKS("origin"), BOTH},
    {ORIGIN, ORIGIN TRACKS("."), BOTH},
    {ORIGIN, ORIGIN TRACKS("dir"), NOWHERE},
    {"", "[branch \"b\"]merge=--upload-pack=x\n", NOWHERE},
    {"", "[branch \"b\"]mergeoptions=-sx\n", NOWHERE},
    {"[branch \"a\"]mergeoptions=-sx\n", "[branch \"b\"]mergeoptions=-sx\n", BOTH},
    {"[branch \"a\"]pager=x\n", "[core]pager=x\n", NOWHERE},
    {ORIGIN, "", NOWHERE},
    {FORK TRACKS("fork"), TRACKS("fork") FORK, BOTH},
    {"[remote \"a\"]url=https://a/1\nurl=https://a/2\n",
     "[remote \"a\"]url=https://a/2\nurl=https://a/1\n", NOWHERE},
    {"[core]hookspath=/dev/null\n", "", NESTED},
    {"[core]pager=a\npager=b\n", "[core]pager=b\npager=a\n", NOWHERE},
    {"[core]pager=a\npager=b\n", "[core]pager=a\npager=b\npager=a\n", NOWHERE},
    {"[core]pager=a\npager=b\n", "[core]pager=a\n", NOWHERE},
    {"[core]pager=a\n", "[CORE]\n\tPager = \"a\" # same\n", BOTH},
    {"[core]pager\n", "[core]pager=\n", NOWHERE},
    {"[extensions]worktreeconfig=true\n", "", NESTED},
    {"[core]repositoryformatversion=0\n", "[core]repositoryformatversion=1\n", BOTH},
    {"", "[core]bare=true\n", NESTED},
    {"", "[core]worktree=/\n", NOWHERE},
    {"", "[user]name=x\n", NOWHERE},
    {"", "[submodule]alternatelocation=superproject\nalternateerrorstrategy=info\n", NESTED},
    {"", "[submodule \"s\"]update=rebase\nurl=https://h/s\nactive=true\n", BOTH},
    {"", "[submodule \"s\"]update=!x\n", NOWHERE},
    {"", "[lfs \"customtransfer.x\"]path=x\n", NOWHERE},
};

static GitConfig *parse(const char *text)
{
    g_autoptr(GBytes) content = g_bytes_new_static(text, strlen(text));
    GitConfig *config = git_config_parse(content);

    assert_true(config->valid);
    return config;
}

static bool allows(const char *old, const char *new, bool nested, GString *detail)
{
    g_autoptr(GitConfig) before = parse(old);
    g_autoptr(GitConfig) after = parse(new);
    g_autoptr(GitConfig) peer = parse("");

    return git_keys_allow(&(GitConfigChange){before, after, peer, .nested = nested}, detail);
}

static void judges_each_case(void **state G_GNUC_UNUSED)
{
    g_autoptr(GString) detail = g_string_new(NULL);

    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        int allowed = (allows(cases[i].before, cases[i].after, false, detail) ? OWN : 0) |
                      (allows(cases[i].before, cases[i].after, true, detail) ? NESTED : 0);

        if (allowed != cases[i].allowed)
            fail_msg("%s-> %s: %d, not %d", cases[i].before, cases[i].after, allowed,
                     cases[i].allowed);
    }
}

static void names_the_key_or_the_new_url(void **state G_GNUC_UNUSED)
{
    g_autoptr(GString) detail = g_string_new(NULL);

    assert_true(allows(ORIGIN, ORIGIN TRACKS("origin"), false, detail));
    assert_string_equal(detail->str, "");
    assert_true(allows("", URL("git@h:r"), true, detail));
    assert_string_equal(detail->str, "remote.new.url=git@h:r");
    assert_false(allows("", URL("git@h:r") "[core]pager=x", true, detail));
    assert_string_equal(detail->str, "core.pager");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(judges_each_case),
        cmocka_unit_test(names_the_key_or_the_new_url),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
