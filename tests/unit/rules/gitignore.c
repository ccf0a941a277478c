/*
 * Random patterns hide exactly what `git check-ignore` calls ignored, with `rw` in the place of
 * "!". WSFS_TEST_SEED and WSFS_TEST_ROUNDS choose the run.
 */
#include "tests/unit/rules/fixture.h"

#include "policy/rules/pattern.h"

#define PICK(random, choices) ((choices)[g_rand_int_range(random, 0, G_N_ELEMENTS(choices))])

static const char *const DIRS[] = {"a", "b", "ab", ".a"};
static const char *const FILES[] = {"c", "a.c", "B1", "a b", "*", "]", "\u00e9"};

static unsigned setting(const char *name, unsigned otherwise)
{
    return g_getenv(name) ? (unsigned)g_ascii_strtoull(g_getenv(name), NULL, 10) : otherwise;
}

static void make_tree(const char *dir, int depth, GPtrArray *paths)
{
    assert_int_equal(g_mkdir_with_parents(at(*dir ? dir : "."), 0700), 0);
    for (size_t i = 0; i < G_N_ELEMENTS(FILES); i++)
        g_ptr_array_add(paths, g_strconcat(dir, FILES[i], NULL));
    for (size_t i = 0; depth > 0 && i < G_N_ELEMENTS(DIRS); i++) {
        char *below = g_strconcat(dir, DIRS[i], "/", NULL);

        g_ptr_array_add(paths, below);
        make_tree(below, depth - 1, paths);
    }
}

static void append_glob(GString *pattern, GRand *random)
{
    static const char *const whole[] = {"**", "**", "***", "*",     "a",
                                        "b",  "ab", "c",   "a[ ]b", "a.c"};
    static const char *const parts[] = {
        "a",           "b",     "c",      ".a",   ".c",
        "*",           "*",     "?",      "\\*",  "\\a",
        "[ab]",        "[!a]",  "[^a-b]", "[]a]", "[a-]",
        "[[:upper:]]", "[\\]]", "[a-c]",  "1",    "[![:alpha:].]",
    };

    if (g_rand_boolean(random)) {
        g_string_append(pattern, PICK(random, whole));
        return;
    }
    for (int count = g_rand_int_range(random, 1, 4); count > 0; count--) {
        const char *part = PICK(random, parts);

        /* Git's versions disagree on two stars that share a name with other text. */
        if (*part != '*' || !g_str_has_suffix(pattern->str, "*"))
            g_string_append(pattern, part);
    }
}

static void append_line(GString *rules, GString *ignore, GRand *random)
{
    g_autoptr(GString) pattern = g_string_new(NULL);
    bool anchored = g_rand_int_range(random, 0, 5) == 0;
    int names = g_rand_int_range(random, 1, 5);

    for (int i = 0; i < names; i++)
        append_glob(g_string_append(pattern, i ? "/" : ""), random);

    /* A plain path differs on purpose: it can reach into a hidden directory, and ./x/ is ./x. */
    g_autofree char *plain = anchored || names > 1 ? pattern_literal(pattern->str) : NULL;
    bool exception = !plain && g_rand_int_range(random, 0, 3) == 0;
    if (!(plain && anchored) && g_rand_int_range(random, 0, 4) == 0)
        g_string_append_c(pattern, '/');

    g_string_append_printf(rules, "%s %s%s\n", exception ? "rw" : "hide", anchored ? "./" : "",
                           pattern->str);
    g_string_append_printf(ignore, "%s%s%s\n", exception ? "!" : "", anchored ? "/" : "",
                           pattern->str);
}

/* Returns how many paths were hidden. */
static unsigned compare_once(GRand *random, const GPtrArray *paths)
{
    g_autoptr(GString) rules = g_string_new(NULL);
    g_autoptr(GString) ignore = g_string_new(NULL);
    unsigned count = 0;

    for (int lines = g_rand_int_range(random, 1, 10); lines > 0; lines--)
        append_line(rules, ignore, random);
    build(rules->str);
    assert_true(g_file_set_contents_full(at(".git/info/exclude"), ignore->str, -1,
                                         G_FILE_SET_CONTENTS_CONSISTENT, 0600, NULL));

    const char *ignored =
        sh("echo; git -c core.quotePath=false check-ignore --stdin <~/paths || [ $? = 1 ]");
    for (unsigned i = 0; i < paths->len; i++) {
        const char *path = paths->pdata[i];
        int length = (int)strlen(path) - g_str_has_suffix(path, "/");
        g_autofree char *line = g_strdup_printf("\n./%.*s\n", length, path);
        bool hidden = strcmp(seen(path), "hidden") == 0;

        if (hidden != (strstr(ignored, line) != NULL))
            fail_msg("git disagrees that %s is %s under\n%s", path, seen(path), rules->str);
        count += hidden;
    }
    return count;
}

static void patterns_agree_with_git(void **state G_GNUC_UNUSED)
{
    g_autoptr(GRand) random = g_rand_new_with_seed(setting("WSFS_TEST_SEED", 1));
    g_autoptr(GPtrArray) paths = g_ptr_array_new_with_free_func(g_free);
    g_autoptr(GString) list = g_string_new(NULL);
    unsigned rounds = setting("WSFS_TEST_ROUNDS", 200);
    size_t hidden = 0;

    sh("git init -q; mkdir -p .git/info");
    make_tree("", 3, paths);
    for (unsigned i = 0; i < paths->len; i++)
        g_string_append_printf(list, "./%s\n", (char *)paths->pdata[i]);
    g_string_replace(list, "/\n", "\n", 0);
    assert_true(g_file_set_contents(at("~/paths"), list->str, -1, NULL));

    for (unsigned round = 0; round < rounds; round++)
        hidden += compare_once(random, paths);
    assert_in_range(hidden, 1, (size_t)rounds * paths->len - 1);
}

int main(void)
{
    const struct CMUnitTest tests[] = {FIXTURE_TEST(patterns_agree_with_git)};

    return cmocka_run_group_tests(tests, NULL, NULL);
}
