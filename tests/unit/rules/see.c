/* Which rule decides what is seen of a path. */
#include "tests/unit/rules/fixture.h"

static const char *names_in(const char *dir)
{
    g_auto(GStrv) names = policy_added_names(fixture.policy, at(dir));

    return names ? keep(g_strjoinv(" ", names)) : "";
}

static void without_rules(void **state G_GNUC_UNUSED)
{
    build("");
    assert_seen("a/b", "rw");
    assert_seen("@/other", "hidden");
    assert_seen("@/", "passage");
    assert_seen("~/", "private passage");
    assert_seen("~/.ssh/known_hosts", "private rw");
    assert_seen("~/project2", "private rw");
    assert_seen("a/" POLICY_SCRATCH_PREFIX "1/x", "hidden");
    assert_string_equal(names_in("@"), "home");
    assert_string_equal(policy_see(fixture.policy, "/other", true).rule->value, "not-granted");
    assert_int_equal(policy_see(fixture.policy, "/", true).access, POLICY_ANCESTOR);
    assert_int_equal(policy_see(fixture.policy, at("a.db-wal"), false).cache, POLICY_CACHE_NEVER);
    assert_int_equal(policy_see(fixture.policy, at("a.db"), false).cache, POLICY_CACHE_WATCHED);

    fixture.spec.private_home = false;
    build("");
    assert_seen("~/x", "hidden");
}

static void precedence(void **state G_GNUC_UNUSED)
{
    static const char *const cases[][3] = {
        {"hide .env*\nrw .env.example", "a/.env.example", "rw"},
        {"rw .env.example\nhide .env*", "a/.env.example", "hidden"},
        {"hide x\nro ./x", "x", "ro"},
        {"ro ./x\nhide x", "x", "hidden"},
        {"ro docs/\nrw *.md", "docs/a.md", "rw"},
        {"rw ./a/b\nro ./a", "a/b", "ro"},
        {"ro ./a/b\nrw ./a", "a/b", "rw"},
        {"hide .env\nro .\nrw ./src", "src/.env", "hidden"},
        {"hide ./a\nrw *.md", "a/x.md", "hidden"},
        {"hide ./a\nrw ./a/x", "a/x", "rw"},
        {"hide ./a\nrw ./a/x", "a/", "passage"},
        {"hide ./a\nrw ./a/x", "a/y", "hidden"},
        {"rw ./a/x\nhide ./a", "a/", "hidden"},
        {"hide ./a/b\nrw ./a/b/c\nro ./a", "a/b/c", "ro"},
        {"hide build/", "build", "rw"},
        {"hide ./build/", "build", "hidden"},
        {"hide ./x", "a/x", "rw"},
        {"hide ./app/[id]/x", "app/[id]/x", "hidden"},
        {"rw **", "@/other", "hidden"},
        {"ro @\nhide *.key", "@/a.key", "ro"},
        {"ro *.lock", ".git/index.lock", "rw"},
        {"hide .*", ".git/", "rw"},
        {"hide .git", ".git/HEAD", "hidden"},
        {"hide **/.git/logs", "a/.git/logs/", "hidden"},
        {"ro .", "a", "ro"},
        {"ro ~/project", "a", "ro"},
        {"ro ~", "a", "rw"},
        {"ro ~", "~/other", "ro"},
        {"hide ~", "a", "rw"},
        {"hide ~", "~/other", "private rw"},
        {"ro @\nhide ~", "~/other", "hidden"},
        {"hide ~/other", "~/other", "private hidden"},
    };

    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        build(cases[i][0]);
        if (strcmp(seen(cases[i][1]), cases[i][2]) != 0)
            fail_msg("%s is %s under\n%s", cases[i][1], seen(cases[i][1]), cases[i][0]);
    }
}

static void broad_grants_leave_profiles_and_git_alone(void **state G_GNUC_UNUSED)
{
    const char *profile = "rw ~/.agent/login !\nro ~/.agent/settings !\n";
    GitLayout git = {(char *)at("."), (char *)at("~/main/worktrees/w"), (char *)at("~/main"), NULL};

    sh("mkdir -p ~/.agent ~/main/worktrees/w; touch ~/.agent/login ~/.agent/settings");
    fixture.spec.git = &git;
    build(keep(g_strconcat(profile, "ro ~", NULL)));
    assert_seen("~/main/objects/x", "rw");
    assert_seen("~/.agent/login", "rw");
    assert_seen("~/.agent/history", "private rw");
    build(keep(g_strconcat(profile, "rw ~/.agent", NULL)));
    assert_seen("~/.agent/settings", "ro");
    assert_seen("~/.agent/history", "rw");
    build(keep(g_strconcat(profile, "rw ~/.agent/settings", NULL)));
    assert_seen("~/.agent/settings", "rw");
    build(keep(g_strconcat(profile, "hide ~/.agent", NULL)));
    assert_string_equal(trees_text(policy_trees(fixture.policy)),
                        "rw @/home/main, rw @/home/project");
    fixture.spec.hide_git = true;
    build("ro ~");
    assert_seen(".git", "hidden");
    assert_seen("~/main/", "hidden");
}

static void credential_stores(void **state G_GNUC_UNUSED)
{
    sh("mkdir -p ~/.ssh ~/.cargo ~/dots $ROOT/vault/aws; touch ~/.ssh/known_hosts\n"
       "ln -s $ROOT/vault ~/dots/v; ln -s dots/v/aws ~/.aws");
    build("ro ~\nro @/vault");
    assert_seen("~/.ssh/id", "hidden");
    assert_seen("~/.aws", "hidden");
    assert_seen("@/vault/aws/credentials", "hidden");
    build("ro ~/.cargo !");
    assert_seen("~/.cargo/credentials.toml", "hidden");
    assert_seen("~/.cargo/bin", "ro");
    g_setenv("CARGO_HOME", at("~/dots/cargo"), TRUE);
    build("ro ~/dots");
    assert_seen("~/dots/cargo/credentials.toml", "hidden");
    build("ro ~/.aws\nro ~/.ssh/known_hosts\nro ~");
    assert_seen("~/.aws", "ro");
    assert_seen("@/vault/aws/credentials", "ro");
    assert_seen("~/.ssh/id", "hidden");
    assert_string_equal(names_in("~/.ssh"), "known_hosts");
}

static void own_files_and_links(void **state G_GNUC_UNUSED)
{
    sh("mkdir -p ~/data/links ~/state/homes ~/dots/wsfs; ln -s dots/wsfs ~/config\n"
       "ln -s ~/project ~/data/links/own");
    fixture.spec.links_dirs = (char *[]){(char *)at("~/data/links"), NULL};
    fixture.spec.link = at("~/data/links/own");
    fixture.spec.own_state = list_of(at("~/config"));
    fixture.spec.private_state = list_of(at("~/state"));
    build("rw ~\nrw ~/dots/wsfs\nrw ~/state/homes\nrw ~/data/links\nhide ~/data/links/own/x");
    assert_seen("~/dots/wsfs/policy", "ro");
    assert_seen("~/state/homes/", "hidden");
    assert_seen("~/data/links/other", "hidden");
    assert_seen("~/data/links/own", "passage");
    assert_seen("~/data/links/own/a", "hidden");
    assert_seen("x", "hidden");
    assert_string_equal(names_in("~/data/links"), "own");
    assert_string_equal(names_in("~/data/links/own"), "");
    assert_contains(warnings_text(), "rw ~/state/homes: skipped");
    assert_int_equal(decide(POLICY_REMOVE, S_IFLNK, "~/config", NULL), EROFS);
    assert_int_equal(decide(POLICY_RENAME, S_IFREG, "~/x", "~/config"), EROFS);
    assert_int_equal(decide(POLICY_RENAME, S_IFDIR, "~/dots", "~/x"), EROFS);
    assert_int_not_equal(decide(POLICY_RENAME, S_IFDIR, "~/data", "~/x"), 0);
    build("");
    assert_seen("~/dots/wsfs/policy", "private rw");
}

/* With backtracking, neither would end. */
static void hard_patterns_and_long_paths(void **state G_GNUC_UNUSED)
{
    g_autoptr(GString) rules = g_string_new("hide ");
    g_autoptr(GString) path = g_string_new(NULL);

    for (int i = 0; i < 100; i++)
        g_string_append(rules, "*a");
    g_string_append(rules, "b*\nhide ");
    for (int i = 0; i < 100; i++)
        g_string_append(rules, "**/a*/");
    build(g_string_append(rules, "end")->str);
    for (int i = 0; i < 200; i++)
        g_string_append_printf(path, "%s/", keep(g_strnfill(255, 'a')));
    assert_seen(path->str, "rw");
    assert_seen(g_string_append(path, "end")->str, "hidden");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        FIXTURE_TEST(without_rules),
        FIXTURE_TEST(precedence),
        FIXTURE_TEST(broad_grants_leave_profiles_and_git_alone),
        FIXTURE_TEST(credential_stores),
        FIXTURE_TEST(own_files_and_links),
        FIXTURE_TEST(hard_patterns_and_long_paths),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
