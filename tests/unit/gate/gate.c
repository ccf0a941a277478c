/* The gate without FUSE: what reaches the host, what is held, and what is refused. */
#include "fs/direct.h"
#include "policy/base/file.h"
#include "tests/unit/rules/fixture.h"

#define SAFE "[branch \"b\"]\n\tdescription = safe\n"
#define RISKY "[core]\n\tfsmonitor = x\n"

static struct {
    GitLayout *layout;
    Held *held;
    Direct *direct;
    const char *config; /* as `git init` wrote it */
} gate;

static Direct *open_gate(const Held *held)
{
    return direct_new(&(FsConfig){.policy = fixture.policy,
                                  .workspace = at("."),
                                  .home = at("~"),
                                  .home_fd = -1,
                                  .held = held});
}

static int setup(void **state)
{
    fixture_setup(state);
    sh("git init -q; mkdir conf locked; echo host | tee conf/a locked/a plain");
    assert_true(git_layout_find(at("."), &gate.layout, NULL));
    fixture.spec.git = gate.layout;
    build("hold ./conf\nro ./locked");
    assert_int_equal(held_open(at("@/held"), &gate.held), 0);
    gate.direct = open_gate(gate.held);
    gate.config = sh("cat .git/config");
    return 0;
}

static int teardown(void **state)
{
    direct_free(gate.direct);
    held_free(gate.held);
    git_layout_free(gate.layout);
    return fixture_teardown(state);
}

static const DirectFile *file_of(const char *text)
{
    static DirectFile file = {.mode = 0644};

    g_clear_pointer(&file.bytes, g_bytes_unref);
    file.bytes = g_bytes_new(text, strlen(text));
    return &file;
}

static int put(const char *path, const char *text)
{
    return direct_put(gate.direct, at(path), file_of(text));
}

static int rewrite(const char *path, const char *text)
{
    return direct_rewrite(gate.direct, at(path), 0, file_of(text));
}

static const char *config_with(const char *more)
{
    return keep(g_strconcat(gate.config, more, NULL));
}

static const char *on_host(const char *path)
{
    return keep(held_read_text(gate.held->host, at(path)) ?: g_strdup("(none)"));
}

static const char *in_view(const char *path)
{
    struct stat st;
    g_auto(Fd) fd = direct_open(gate.direct, at(path), &st);
    g_autoptr(GBytes) content = NULL;

    if (fd < 0 || file_read(fd, POLICY_CONTENT_LIMIT, &content) < 0)
        return "(none)";
    return keep(g_strdup(g_bytes_get_data(content, NULL)));
}

static unsigned held_count(void)
{
    return held_table_size(gate.held->table);
}

static void a_change_is_made_held_or_refused(void **state G_GNUC_UNUSED)
{
    assert_int_equal(rewrite("plain", "new"), 0);
    assert_int_equal(rewrite("conf/a", "new"), 0);
    assert_int_equal(rewrite("locked/a", "new"), -EROFS);
    assert_contains(keep(direct_why(gate.direct, -EROFS)), "refused by ro");
    assert_string_equal(sh("cat plain conf/a locked/a"), "newhost\nhost\n");
    assert_string_equal(in_view("conf/a"), "new");
    assert_int_equal(held_count(), 1);
}

static void without_a_store_nothing_is_held(void **state G_GNUC_UNUSED)
{
    direct_free(gate.direct);
    gate.direct = open_gate(NULL);
    assert_int_equal(rewrite("conf/a", "new"), -EROFS);
    assert_int_equal(put(".git/config", config_with(RISKY)), -EROFS);
    assert_string_equal(on_host(".git/config"), gate.config);
    assert_int_equal(put(".git/config", config_with(SAFE)), 0);
    assert_string_equal(on_host(".git/config"), config_with(SAFE));
}

static void no_rename_leads_out_of_the_store(void **state G_GNUC_UNUSED)
{
    assert_int_equal(direct_rename(gate.direct, at("plain"), at("conf/b")), 0);
    assert_int_equal(direct_rename(gate.direct, at("conf/b"), at("free")), 0);
    assert_string_equal(in_view("free"), "host\n");
    assert_string_equal(sh("ls . conf"), ".:\nconf\nlocked\n\nconf:\na\n");
    assert_int_equal(held_count(), 1);
}

static void a_drop_shows_the_hosts_file_again(void **state G_GNUC_UNUSED)
{
    assert_int_equal(direct_remove(gate.direct, at("conf/a")), 0);
    assert_string_equal(in_view("conf/a"), "(none)");
    assert_int_equal(direct_drop_held(gate.direct, at("conf/a")), 0);
    assert_string_equal(in_view("conf/a"), "host\n");
    assert_int_equal(direct_drop_held(gate.direct, at("conf/a")), -ENOENT);
}

static void the_host_sees_no_draft(void **state G_GNUC_UNUSED)
{
    assert_int_equal(direct_create(gate.direct, at(".git/index.lock"), file_of("DIRC junk")), 0);
    assert_string_equal(on_host(".git/index.lock"), "");
    assert_int_equal(direct_rename(gate.direct, at(".git/index.lock"), at(".git/index")), -EROFS);
    assert_string_equal(on_host(".git/index"), "(none)");

    const char *head = on_host(".git/HEAD");
    assert_int_equal(rewrite(".git/HEAD", "junk\n"), -EROFS);
    assert_string_equal(on_host(".git/HEAD"), head);
    assert_int_equal(rewrite(".git/HEAD", "ref: refs/heads/x\n"), 0);
    assert_string_equal(on_host(".git/HEAD"), "ref: refs/heads/x\n");
}

static void a_config_is_split_by_key(void **state G_GNUC_UNUSED)
{
    assert_int_equal(put(".git/config", config_with(RISKY SAFE)), 0);
    assert_string_equal(on_host(".git/config"), config_with(SAFE));
    assert_string_equal(in_view(".git/config"), config_with(RISKY SAFE));
    assert_int_equal(rewrite(".git/config", config_with(SAFE)), 0);
    assert_int_equal(held_count(), 0);
    assert_string_equal(on_host(".git/config.lock"), "(none)");
}

static void no_key_reaches_the_host_while_its_git_has_the_lock(void **state G_GNUC_UNUSED)
{
    sh("echo theirs >.git/config.lock");
    assert_int_equal(rewrite(".git/config", config_with(SAFE)), 0);
    assert_string_equal(on_host(".git/config"), gate.config);
    assert_string_equal(in_view(".git/config"), config_with(SAFE));
    assert_string_equal(on_host(".git/config.lock"), "theirs\n");
}

#define GATE_TEST(test) cmocka_unit_test_setup_teardown(test, setup, teardown)

int main(void)
{
    const struct CMUnitTest tests[] = {
        GATE_TEST(a_change_is_made_held_or_refused),
        GATE_TEST(without_a_store_nothing_is_held),
        GATE_TEST(no_rename_leads_out_of_the_store),
        GATE_TEST(a_drop_shows_the_hosts_file_again),
        GATE_TEST(the_host_sees_no_draft),
        GATE_TEST(a_config_is_split_by_key),
        GATE_TEST(no_key_reaches_the_host_while_its_git_has_the_lock),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
