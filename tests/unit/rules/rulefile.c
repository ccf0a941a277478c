/* Reading rule files. */
#include "tests/unit/rules/fixture.h"

/* The rules as "verb value|verb value", or the error. */
static const char *parse_bytes(const char *bytes, size_t size)
{
    g_autoptr(GBytes) content = g_bytes_new(bytes, size);
    g_autoptr(GPtrArray) rules = g_ptr_array_new_with_free_func((GDestroyNotify)rule_free);
    g_autoptr(GError) error = NULL;

    if (!rule_file_parse("f", content, rules, &error))
        return keep(g_strdup(error->message));

    GString *text = g_string_new(NULL);
    for (unsigned i = 0; i < rules->len; i++)
        g_string_append_printf(text, "%s%s", i ? "|" : "", keep(rule_text(rules->pdata[i])));
    return keep(g_string_free(text, FALSE));
}

static const char *parse(const char *text)
{
    return parse_bytes(text, strlen(text));
}

static void lines_as_people_write_them(void **state G_GNUC_UNUSED)
{
    static const char *const cases[][2] = {
        {"", ""},
        {"  # only a comment\n\n", ""},
        {"/a\n~/b # why\n~", "rw /a|rw ~/b|rw ~"},
        {"\tHiDe\t\t.env\t# why\r\nRO /a/\rnested", "hide .env|ro /a/|nested"},
        {"\xef\xbb\xbfro /a\n\xef\xbb\xbfro /b\n", "ro /a|ro /b"},
        {"ro\u00a0/a\u00a0", "ro /a"},
        {"ro /my  files/a#b  ", "ro /my  files/a#b"},
        {"ro \"/a #1 \" # why\n'/b c'", "ro /a #1 |rw /b c"},
        {"ro /a\\ \\#1\nhide \\#*\\#\nhide \\!x", "ro /a #1|hide #*#|hide \\!x"},
        {"ro /caf\xe9", "ro /caf\xe9"},
        {"hide ~$*", "hide ~$*"},
        {"env A=b c\nenv LC_*\nenv B=", "env A=b c|env LC_*|env B="},
        {"NET None\nno-guard Path", "net none|no-guard path"},
        {"native t\nsocket /s\nforward 1\npublish 65535",
         "native t|socket /s|forward 1|publish 65535"},
        {"allow-host *.a.org:8\nallow-host [::1]:8\nallow-host ::1",
         "allow-host *.a.org:8|allow-host [::1]:8|allow-host ::1"},
    };

    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++)
        assert_string_equal(parse(cases[i][0]), cases[i][1]);
}

static void utf16_needs_its_mark(void **state G_GNUC_UNUSED)
{
    static const char *const orders[] = {"UTF-16LE", "UTF-16BE"};

    for (size_t i = 0; i < G_N_ELEMENTS(orders); i++) {
        size_t size;
        const char *bytes = keep(
            g_convert("\ufeffro /\u00e9\U0001f600\r\n", -1, orders[i], "UTF-8", NULL, &size, NULL));

        assert_string_equal(parse_bytes(bytes, size), "ro /\u00e9\U0001f600");
        assert_contains(parse_bytes(bytes, size - 1), "save it as UTF-8");
        assert_contains(parse_bytes(bytes + 2, size - 2), "save it as UTF-8");
    }
    assert_contains(parse_bytes("ro /a\0\nhide x", 13), "save it as UTF-8");
}

static void wrong_lines_get_a_suggestion(void **state G_GNUC_UNUSED)
{
    static const char *const cases[][2] = {
        {"hdie .env", "unknown rule \"hdie\"; the rules are ro, rw, hide, "},
        {"ro=/a", "unknown rule"},
        {"ro = /a", "leave out the \"=\""},
        {"guard path", "unknown rule"},
        {"profile claude", "include"},
        {".env", "put ro, rw or hide before it"},
        {"hide", "needs a value"},
        {"file a/../../b text", "relative path"},
        {"hide caf\xe9", "save the rules as UTF-8"},
        {"ro !a", "rw PATTERN"},
        {"hide !~/a", "within the workspace"},
        {"ro ../a", "absolute or ~/ path"},
        {"ro ./a/../../b", "within the workspace"},
        {"$HOME/a", "not expanded"},
        {"ro $HOME/a", "not expanded"},
        {"ro ~other/a", "not expanded"},
        {"ro \"/a", "quotes"},
        {"ro \u201c/a\u201d", "quotes"},
        {"nested yes", "takes no value"},
        {"net off", "host, none or profile"},
        {"env A B", "NAME=VALUE"},
        {"no-guard worktrees", "git-config"},
    };

    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        const char *message = parse(keep(g_strconcat("ro /a\r\n\r\n", cases[i][0], NULL)));

        assert_contains(message, "f:3: ");
        assert_contains(message, cases[i][1]);
    }
}

static void limits(void **state G_GNUC_UNUSED)
{
    g_autoptr(GString) text = g_string_new(NULL);
    g_autoptr(GPtrArray) rules = g_ptr_array_new();
    g_autoptr(GError) error = NULL;

    for (int i = 0; i < RULE_COUNT_LIMIT; i++)
        g_string_append(text, "/a\n");
    assert_contains(parse(text->str), "rw /a|");
    assert_contains(parse(g_string_append(text, "/a")->str), "f:10001: more than 10000 rules");
    assert_string_equal(parse(keep(g_strnfill(RULE_FILE_LIMIT, '#'))), "");
    assert_contains(parse(keep(g_strnfill(RULE_FILE_LIMIT + 1, '#'))), "1 MiB");
    assert_contains(parse(keep(g_strnfill(RULE_VALUE_LIMIT + 1, '/'))), "4096 bytes");
    assert_false(rule_file_read("/dev/zero", rules, &error));
    assert_contains(error->message, "1 MiB");
}

static void profiles(void **state G_GNUC_UNUSED)
{
    g_autoptr(GPtrArray) rules = g_ptr_array_new_with_free_func((GDestroyNotify)rule_free);
    g_autoptr(GError) error = NULL;

    sh("mkdir profiles; echo 'hide x' >profiles/mine");
    assert_true(rule_profile_read("mine", at("."), rules, NULL));
    assert_true(rule_profile_read("claude", at("."), rules, NULL));
    assert_true(rule_profile_read("codex", at("."), rules, NULL));
    assert_string_equal(((Rule *)rules->pdata[0])->value, "x");
    for (unsigned i = 0; i < rules->len; i++)
        assert_int_equal(((Rule *)rules->pdata[i])->source, RULE_FROM_PROFILE);
    assert_false(rule_profile_read("../profiles/mine", at("."), rules, NULL));
    assert_false(rule_profile_read("other", at("."), rules, &error));
    assert_contains(error->message, "claude, codex");
    assert_string_equal(rule_profile_for_command("/usr/bin/codex"), "codex");
    assert_null(rule_profile_for_command("sh"));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        FIXTURE_TEST(lines_as_people_write_them),
        FIXTURE_TEST(utf16_needs_its_mark),
        FIXTURE_TEST(wrong_lines_get_a_suggestion),
        FIXTURE_TEST(limits),
        FIXTURE_TEST(profiles),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
