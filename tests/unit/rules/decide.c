/* Which changes the rules allow. */
#include "tests/unit/rules/fixture.h"

static void changes(void **state G_GNUC_UNUSED)
{
    static const struct {
        PolicyOp op;
        mode_t type;
        const char *path, *to;
        int error;
    } cases[] = {
        {POLICY_CREATE, S_IFREG, "a/new", NULL, 0},
        {POLICY_CREATE, S_IFREG, "a/.env", NULL, EACCES},
        {POLICY_CREATE, S_IFREG, "a.lock", NULL, EROFS},
        {POLICY_CREATE, S_IFREG, "@/other", NULL, EACCES},
        {POLICY_WRITE, S_IFREG, ".env", NULL, ENOENT},
        {POLICY_ATTRIBUTES, S_IFREG, "a.lock", NULL, EROFS},
        {POLICY_REMOVE, S_IFREG, "a.lock", NULL, EROFS},
        {POLICY_REMOVE, S_IFDIR, ".", NULL, EACCES},
        {POLICY_LINK, S_IFREG, "a.lock", "b", EROFS},
        {POLICY_LINK, S_IFREG, "b", "a.lock", EROFS},
        {POLICY_RENAME, S_IFREG, "a.lock", "b.lock", EROFS},
        {POLICY_RENAME, S_IFREG, "b", ".env", EACCES},
        /* The directories above ./ci/jobs/main, which need not exist. */
        {POLICY_CREATE, S_IFDIR, "ci/jobs", NULL, 0},
        {POLICY_REMOVE, S_IFDIR, "ci/jobs", NULL, 0},
        {POLICY_CREATE, S_IFLNK, "ci", NULL, EROFS},
        {POLICY_LINK, S_IFLNK, "b", "ci", EROFS},
        {POLICY_RENAME, S_IFLNK, "b", "ci/jobs", EROFS},
        {POLICY_RENAME, S_IFDIR, "b", "ci", EROFS},
        {POLICY_RENAME, S_IFDIR, "ci", "b", EROFS},
        {POLICY_RENAME, S_IFDIR, "ci/other", "b", 0},
        /* Symlinks in place of a directory that a pattern names. */
        {POLICY_CREATE, S_IFLNK, "a/.editor", NULL, EROFS},
        {POLICY_CREATE, S_IFLNK, "a/vendor", NULL, EROFS},
        {POLICY_CREATE, S_IFREG, "a/vendor", NULL, 0},
        {POLICY_CARRY, S_IFLNK, "@/data/.editor", "a/.editor", EROFS},
        {POLICY_CARRY, S_IFREG, "a/.env", "b/.env", 0},
        {POLICY_CARRY, S_IFREG, "a/.env", "@/data/a/.env", EACCES},
        {POLICY_CARRY, S_IFREG, "@/data/a/.env", "a/.env", EACCES},
        {POLICY_CARRY, S_IFREG, "a/.env", "a/.git/.env", EACCES},
        {POLICY_CARRY, S_IFREG, ".editor/tasks", "b/tasks", EROFS},
        {POLICY_CARRY, S_IFREG, "b/tasks", ".editor/tasks", EROFS},
    };

    sh("mkdir $ROOT/data");
    build("hide .env\nro *.lock\nro ./ci/jobs/main\nro **/.editor/tasks\nro vendor/\nrw @/data");
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        int error = decide(cases[i].op, cases[i].type, cases[i].path, cases[i].to);

        if (error != cases[i].error)
            fail_msg("case %zu, %s: %s", i, cases[i].path, g_strerror(error));
    }
}

static bool must_walk(const char *from, const char *to)
{
    return policy_must_walk(fixture.policy, at(from), at(to));
}

static void walks_unless_nothing_below_can_be_guarded(void **state G_GNUC_UNUSED)
{
    build("hide ~/keys/secret");
    assert_false(must_walk("~/a", "~/b"));
    assert_true(must_walk("~/keys", "~/b"));
    assert_true(must_walk("~/a", "~/keys"));
    assert_true(must_walk("a", "~/b"));
    assert_true(must_walk("~/a", "b"));
}

static void deciding_changes_nothing(void **state G_GNUC_UNUSED)
{
    sh("touch ~/f; mkdir -p $ROOT/data/r");
    build("rw ~/f\nrw @/data");
    assert_int_equal(decide(POLICY_CREATE, S_IFREG, "~/f.lock", NULL), 0);
    assert_int_equal(decide(POLICY_CREATE, S_IFREG, "@/data/r/HEAD", NULL), 0);
    sh("touch ~/f.lock; git init -q --bare $ROOT/data/r; sleep 0.01");
    assert_seen("~/f.lock", "hidden");
    assert_int_equal(decide(POLICY_CREATE, S_IFREG, "@/data/r/hooks/update", NULL), EROFS);
}

static void a_single_file_is_saved_by_rename(void **state G_GNUC_UNUSED)
{
    static const char *const temporary[] = {"~/f.tmp.123", "~/.f.swp", "~/f~", "~/f.lock",
                                            "~/f.XaYbZc"};

    sh("touch ~/f ~/f.bak ~/f.1");
    build("rw ~/f");
    for (size_t i = 0; i < G_N_ELEMENTS(temporary); i++) {
        assert_int_equal(decide(POLICY_CREATE, S_IFLNK, temporary[i], NULL), EACCES);
        assert_int_equal(decide(POLICY_CREATE, S_IFREG, temporary[i], NULL), 0);
        assert_true(g_file_set_contents(at(temporary[i]), "", 0, NULL));
        commit(POLICY_CREATE, S_IFREG, temporary[i], NULL);
        assert_seen(temporary[i], "rw");
        assert_int_equal(decide(POLICY_RENAME, S_IFREG, temporary[i], "~/f"), 0);
        assert_seen(temporary[i], "rw");
        commit(POLICY_RENAME, S_IFREG, temporary[i], "~/f");
        /* Another file of that name is the host's. */
        assert_true(g_file_set_contents(at(temporary[i]), "", 0, NULL));
        assert_seen(temporary[i], "hidden");
    }
    assert_seen("~/f.bak", "private rw");
    assert_seen("~/f.pub", "private rw");
    assert_seen("~/f.1", "hidden");
    assert_seen("~/f-wal", "rw");
    assert_int_equal(decide(POLICY_CREATE, S_IFREG, "~/f.1", NULL), EEXIST);
    assert_int_equal(decide(POLICY_RENAME, S_IFREG, "~/f", "~/f.1"), EACCES);
    assert_int_equal(decide(POLICY_RENAME, S_IFLNK, "a", "~/f"), EACCES);
    assert_int_equal(decide(POLICY_CREATE, S_IFDIR, "~/f", NULL), EACCES);

    build("ro ~\nrw ~/f\nhide ~/f.3");
    assert_seen("~/f.1", "ro");
    assert_seen("~/f.2", "rw");
    assert_seen("~/f.2/x", "ro");
    assert_seen("~/f.3", "hidden");
}

static void names_in_path_directories(void **state G_GNUC_UNUSED)
{
    fixture.spec.path_dirs = list_of(at(".venv/bin"));
    fixture.spec.path_names = list_of("git");
    build("rw ./.venv/bin/git");
    assert_int_equal(decide(POLICY_CREATE, S_IFREG, ".venv/bin/git", NULL), EROFS);
    assert_int_equal(decide(POLICY_CREATE, S_IFREG, ".venv/bin/pip", NULL), 0);
    assert_int_equal(decide(POLICY_CREATE, S_IFLNK, ".venv/bin", NULL), EROFS);
    assert_int_equal(decide(POLICY_RENAME, S_IFDIR, "made", ".venv"), EROFS);
    build("no-guard path");
    assert_int_equal(decide(POLICY_CREATE, S_IFREG, ".venv/bin/git", NULL), 0);
}

static const char *remedy(const char *path)
{
    const Rule *rule = policy_see(fixture.policy, at(path), false).rule;

    return keep(policy_remedy(fixture.policy, rule, at(path)));
}

static void remedies(void **state G_GNUC_UNUSED)
{
    sh("mkdir $ROOT/data");
    fixture.spec.own_state = list_of(at("own"));
    fixture.spec.path_dirs = list_of(at("bin"));
    fixture.spec.path_names = list_of("git");
    build("ro *.lock");
    assert_string_equal(remedy("a/b.lock"), "--rw ./a/b.lock");
    assert_string_equal(remedy("a b.lock"), "--rw './a b.lock'");
    assert_string_equal(remedy("@/data/new"), keep(g_strconcat("--rw ", at("@/data"), NULL)));
    assert_string_equal(remedy("bin/git"), "--no-guard path");
    assert_null(remedy("own"));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        FIXTURE_TEST(changes),
        FIXTURE_TEST(walks_unless_nothing_below_can_be_guarded),
        FIXTURE_TEST(deciding_changes_nothing),
        FIXTURE_TEST(a_single_file_is_saved_by_rename),
        FIXTURE_TEST(names_in_path_directories),
        FIXTURE_TEST(remedies),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
