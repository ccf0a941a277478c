/* What policy_validate() lets into git's files. */
#include "tests/unit/rules/fixture.h"

#define ID "0123456789012345678901234567890123456789"
#define CONFIG "[core]\n\tpager = less\n"
#define PROGRAM "[core]\n\tfsmonitor = x\n"

static GBytes *bytes_of(const char *text)
{
    return text ? g_bytes_new_static(text, strlen(text)) : NULL;
}

/* "GUARD: DETAIL" for a refusal; else "ok", with the replacement if there is one. */
static const char *validate(const char *path, const char *old, const char *new)
{
    g_autoptr(GBytes) before = bytes_of(old);
    g_autoptr(GBytes) after = bytes_of(new);
    PolicyDecision decision = policy_validate(fixture.policy, at(path), before, after);
    g_autoptr(GBytes) replacement = decision.replacement;
    size_t size = 0;
    const char *text = replacement ? g_bytes_get_data(replacement, &size) : "";

    if (decision.error)
        return keep(g_strdup_printf("%s: %s", decision.rule->value, decision.detail));
    return keep(g_strdup_printf("ok%s%.*s", replacement ? " " : "", (int)size, text));
}

static void each_kind_of_file(void **state G_GNUC_UNUSED)
{
    static const char *const cases[][4] = {
        {"file", NULL, PROGRAM, "ok"},
        {".git/HEAD", NULL, "ref: refs/heads/x\n", "ok"},
        {".git/HEAD", NULL, ID, "ok"},
        {".git/HEAD", NULL, "junk", "git-pointers: neither a ref nor a commit"},
        {".git/config", CONFIG, CONFIG "[branch \"b\"]\nrebase\n", "ok"},
        {".git/config", CONFIG, CONFIG PROGRAM, "git-config: core.fsmonitor"},
        {".git/config", CONFIG, "", "git-config: core.pager (removed)"},
        {".git/config", CONFIG, "[core", "git-config: not valid as a git config"},
        {".git/config", CONFIG, "[core]\n#wsfs: pager = less\n", "ok [core]\npager = less\n"},
        {".git/config", "", "[core]\n#wsfs: fsmonitor = x\n", "git-config: core.fsmonitor"},
        {".git/config.lock", NULL, CONFIG, "git-config: a lock is made in place"},
        {".git/index", NULL, "junk", "git-pointers: not valid as a git index"},
        {".git/hooks/pre-commit", NULL, "", "git-hooks: "},
        {".git/modules/m/refs/heads/config", NULL, ID, "ok"},
        {".git/modules/m/refs/heads/config", NULL, PROGRAM, "nested-repos: core.fsmonitor"},
        {".git/modules/m/config", NULL, "[core]\nworktree = ../../../m\n", "ok [core]\n\n"},
        {"m/.git", NULL, "gitdir: ../.git/modules/m\n", "ok"},
        {"m/.git", NULL, "gitdir: ../m/../.git/modules/m", "ok gitdir: ../.git/modules/m\n"},
        {"m/.git", NULL, "gitdir: ../other\n", "nested-repos: gitdir is not a submodule's"},
        {"m/.git", NULL, "junk", "nested-repos: no gitdir line"},
        {"m/.git/objects/info/alternates", NULL, "/srv/objects\n", "nested-repos: /srv/objects"},
    };
    g_autoptr(GitLayout) layout = NULL;

    sh("git init -q");
    assert_true(git_layout_find(at("."), &layout, NULL));
    fixture.spec.git = layout;
    build("");
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++)
        assert_string_equal(validate(cases[i][0], cases[i][1], cases[i][2]), cases[i][3]);
    build("no-guard git-config");
    assert_string_equal(validate(".git/config", CONFIG, PROGRAM), "ok");
}

int main(void)
{
    const struct CMUnitTest tests[] = {FIXTURE_TEST(each_kind_of_file)};

    return cmocka_run_group_tests(tests, NULL, NULL);
}
