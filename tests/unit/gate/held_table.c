/* The table of held paths, as other processes, kills and damage leave it. */
#include "fs/core/held.h"
#include "tests/unit/rules/fixture.h"

#define RECORD(head, path) head "\0" path "\0\0\0\0\0"

static Held *open_store(void)
{
    Held *held = NULL;

    assert_int_equal(held_open(at("@/held"), &held), 0);
    return held;
}

static void write_table(const char *data, size_t size)
{
    sh("mkdir -p $ROOT/held");
    assert_true(g_file_set_contents(at("@/held/table"), data, (gssize)size, NULL));
}
#define WRITE_TABLE(text) write_table(text, sizeof(text) - 1)

static void add(const Held *held, const char *path)
{
    assert_int_equal(held_table_lock(held->table), 0);
    assert_int_equal(
        held_table_put(held->table, &(HeldEntry){.path = path, .state = HELD_ACTIVE, .base = ""}),
        0);
    held_table_unlock(held->table);
}

/* The paths that a new reader finds, and whether it finds damage. */
static const char *read_back(void)
{
    g_autoptr(Held) held = open_store();
    g_autoptr(GPtrArray) entries = held_table_below(held->table, "/");
    GString *text = g_string_new(NULL);

    for (unsigned i = 0; entries && i < entries->len; i++)
        g_string_append(text, ((const HeldEntry *)entries->pdata[i])->path);
    g_string_append(text, held_table_is_damaged(held->table) ? " damaged" : "");
    return keep(g_string_free(text, FALSE));
}

static void two_writers_see_each_other(void **state G_GNUC_UNUSED)
{
    g_autoptr(Held) one = open_store();
    g_autoptr(Held) other = open_store();

    add(one, "/a");
    add(other, "/b");
    add(one, "/c");
    assert_string_equal(read_back(), "/a/b/c");

    g_autoptr(GPtrArray) news = held_table_take_news(one->table);
    assert_int_equal(news->len, 1);
    assert_string_equal(news->pdata[0], "/b");
}

static void removed_and_accepted_paths_are_gone(void **state G_GNUC_UNUSED)
{
    WRITE_TABLE(HELD_HEADER RECORD("+1", "/a") RECORD("+2", "/b") RECORD("!3", "/c")
                    RECORD("-4", "/a") RECORD("=5", "/b"));
    assert_string_equal(read_back(), "/c");
}

static void a_torn_end_is_no_damage(void **state G_GNUC_UNUSED)
{
    WRITE_TABLE(HELD_HEADER RECORD("+1", "/a") "+2\0/to");
    g_autoptr(Held) held = open_store();

    add(held, "/b");
    assert_string_equal(read_back(), "/a/b");
}

static void damage_costs_only_its_record_and_is_remembered(void **state G_GNUC_UNUSED)
{
    WRITE_TABLE("wsfs junk 1\n" RECORD("+1", "/a")
                    RECORD("?2", "/b") "+3\0/short\0\0" RECORD("+4", "/c") RECORD("+5", "/x/../y"));
    g_autoptr(Held) held = open_store();

    add(held, "/d");
    assert_string_equal(read_back(), "/a/c/d damaged");
    assert_int_equal(held_table_lock(held->table), 0);
    assert_int_equal(held_table_forget_damage(held->table), 0);
    held_table_unlock(held->table);
    assert_string_equal(read_back(), "/a/c/d");
}

static void a_later_format_is_left_alone(void **state G_GNUC_UNUSED)
{
    Held *held = NULL;

    WRITE_TABLE("wsfs held 2\n");
    assert_int_equal(held_open(at("@/held"), &held), -EPROTO);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        FIXTURE_TEST(two_writers_see_each_other),
        FIXTURE_TEST(removed_and_accepted_paths_are_gone),
        FIXTURE_TEST(a_torn_end_is_no_damage),
        FIXTURE_TEST(damage_costs_only_its_record_and_is_remembered),
        FIXTURE_TEST(a_later_format_is_left_alone),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
