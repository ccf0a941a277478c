/* What rules make the launcher mount, skip or refuse. */
#include "tests/unit/rules/fixture.h"

static const char *trees(void)
{
    return trees_text(policy_trees(fixture.policy));
}

static void grants_become_trees(void **state G_GNUC_UNUSED)
{
    sh("mkdir -p $ROOT/a/b $ROOT/c src; ln -s c $ROOT/link; mkfifo $ROOT/fifo");
    build("rw @/a/b\nro @/link/\nro ./src\nro @/missing\nro @/quiet !\nrw @/fifo\nro /src");
    assert_string_equal(trees(), "rw @/a/b, ro @/c, rw @/home/project");
    assert_string_equal(((PolicyTree *)policy_trees(fixture.policy)->pdata[1])->as_written,
                        at("@/link"));
    assert_string_equal(warnings_text(),
                        "rules:4: ro @/missing: skipped: No such file or directory\n"
                        "rules:6: rw @/fifo: skipped: it is neither a file nor a directory\n"
                        "rules:7: ro /src: skipped: No such file or directory; for the "
                        "workspace's, write ./src\n");
    build("rw @/a/b\nhide @/a\nro .");
    assert_string_equal(trees(), "ro @/home/project");
    build("ro .\nrw ./out");
    assert_string_equal(trees(), "rw @/home/project");
}

static void a_list_in_one_rule_is_pointed_out(void **state G_GNUC_UNUSED)
{
    static const char *const lists[] = {"hide .env .key", "hide ~/project/.env;",
                                        "hide @/home @/other", "hide *.{key,pem}"};

    sh("touch .env my 'my notes'");
    for (size_t i = 0; i < G_N_ELEMENTS(lists); i++)
        assert_contains(build_error(lists[i]), "the whole value is one name");
    build("ro .env, b");
    assert_contains(warnings_text(), "the whole value is one name");
    build("hide my notes\nhide not yet\nrw .env b");
    assert_string_equal(warnings_text(), "");
}

static void symlinks_that_a_run_could_leave_grant_nothing(void **state G_GNUC_UNUSED)
{
    sh("mkdir $ROOT/secret $ROOT/cache; ln -s $ROOT/secret out; ln -s ../secret $ROOT/cache/sub\n"
       "ln -s cache/sub $ROOT/mine");
    build("rw @/cache\nrw ./out\nro ~/project/out\nro @/cache/sub\nrw @/mine");
    assert_string_equal(trees(), "rw @/cache, rw @/home/project");
    assert_seen("@/secret/", "hidden");
    assert_contains(warnings_text(), "@/cache/sub is a symlink that a run could have made");
    assert_contains(build_error("native ./out"), "if you mean @/secret, name that");

    /* Nor can one be left where a grant is missing today. */
    build("ro ~\nrw ~/new");
    assert_int_equal(decide(POLICY_CREATE, S_IFDIR, "~/new", NULL), 0);
    assert_int_equal(decide(POLICY_CREATE, S_IFLNK, "~/new", NULL), EACCES);
}

static void restrictions_follow_symlinks(void **state G_GNUC_UNUSED)
{
    sh("mkdir real; ln -s real/env .env; ln -s real conf; ln -s key shown; ln -s loop loop\n"
       "ln -s /dev/null ~/history");
    build("hide ./.env\nro ./conf/a\nhide key\nro ./shown\nhide ./loop\nhide ~/history");
    assert_seen(".env", "hidden");
    assert_seen("real/env", "hidden");
    assert_seen("real/a", "ro");
    assert_seen("key", "hidden");
    assert_int_equal(decide(POLICY_REMOVE, S_IFLNK, "conf", NULL), EROFS);
}

static void refused_rules(void **state G_GNUC_UNUSED)
{
    assert_contains(build_error("ro /"), "rules:1: ro /: no rule can cover all of /");
    assert_contains(build_error("ro /proc/1"), "of its own");
    assert_contains(build_error("rw /sys"), "of its own");
    assert_contains(build_error("hide /dev/null"), "of its own");
    assert_contains(build_error("hide ~/*.key"), "wildcards work only");
    assert_contains(build_error("hide ."), "it hides the workspace");
}

static void hiding_in_system_directories(void **state G_GNUC_UNUSED)
{
    sh("mkdir -p $ROOT/etc/a/b");
    fixture.spec.system_dirs = list_of(at("@/etc"));
    build("hide @/etc/a/b/c/d");
    assert_string_equal(trees(), "ro @/etc/a/b, rw @/home/project");
    assert_seen("@/etc/a/b/c/d", "hidden");
    build("hide @/etc/a/b/c\nhide @/etc/a");
    assert_string_equal(trees(), "ro @/etc, rw @/home/project");
    assert_contains(build_error("hide @/etc"), "part of every sandbox");

    fixture.spec.system_dirs = list_of(fixture.root);
    build("hide @/etc");
    assert_seen("~/notes", "private rw");
}

static void native_paths(void **state G_GNUC_UNUSED)
{
    static const char *const refused[][2] = {
        {"native .", "whole workspace"},
        {"native ~", "whole workspace"},
        {"native ./file", "Not a directory"},
        {"native ./t*", "wildcards"},
        {"native ./t\nhide ./t/a/b", "switch off \"hide ./t/a/b\" (rules:2)"},
        {"ro ./t\nnative ./t", "switch off \"ro ./t\""},
        {"ro t\nnative ./t", "switch off \"ro t\""},
        {"hide t/**/*.key\nnative ./t/a", "switch off"},
        {"hide ./t\nnative ./t/a", "switch off"},
        {"native ./t\nro .", "switch off"},
        {"native ~/.cargo", "~/.cargo/credentials"},
        {"native ./own", "guard wsfs-state"},
    };

    sh("touch file");
    fixture.spec.own_state = list_of(at("own/policy"));
    build("hide .env\nro .\nnative target\nnative ~/.cache/x");
    assert_string_equal(trees_text(policy_native_trees(fixture.policy)),
                        "rw @/home/.cache/x, rw @/home/project/target");
    for (size_t i = 0; i < G_N_ELEMENTS(refused); i++)
        assert_contains(build_error(refused[i][0]), refused[i][1]);
}

static void sockets(void **state G_GNUC_UNUSED)
{
    sh("mkdir ~/.gnupg; ln -s ~/.gnupg/agent planted");
    assert_int_equal(mknod(at("~/.gnupg/agent"), S_IFSOCK | 0600, 0), 0);
    build("socket ./planted\nsocket ~/.gnupg");
    assert_int_equal(policy_sockets(fixture.policy)->len, 0);
    assert_contains(warnings_text(), "it is not a socket");
    build("ro ~\nsocket ~/.gnupg/agent");
    assert_string_equal(trees_text(policy_sockets(fixture.policy)), "rw @/home/.gnupg/agent");
    assert_seen("~/.gnupg/", "passage");
    assert_seen("~/.gnupg/agent", "ro");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        FIXTURE_TEST(grants_become_trees),
        FIXTURE_TEST(a_list_in_one_rule_is_pointed_out),
        FIXTURE_TEST(symlinks_that_a_run_could_leave_grant_nothing),
        FIXTURE_TEST(restrictions_follow_symlinks),
        FIXTURE_TEST(refused_rules),
        FIXTURE_TEST(hiding_in_system_directories),
        FIXTURE_TEST(native_paths),
        FIXTURE_TEST(sockets),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
