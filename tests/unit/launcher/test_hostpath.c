#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <stdlib.h>
#include <unistd.h>

#include <cmocka.h>
#include <glib/gstdio.h>

#include "launcher/plan/hostpath.h"
#include "policy/base/path.h"

static const char *const LINKS[][2] = {
    {"near", "dir"},         {"chain", "./near/"}, {"dir/up", ".."},
    {"dangling", "no/such"}, {"loop", "loop"},     {"root", "/"},
};

static int make_tree(void **state)
{
    g_autofree char *top = g_dir_make_tmp("wsfs-hostpath-XXXXXX", NULL);

    if (!top || chdir(top) != 0 || g_mkdir("dir", 0700) != 0)
        return -1;
    for (size_t i = 0; i < G_N_ELEMENTS(LINKS); i++)
        if (symlink(LINKS[i][1], LINKS[i][0]) != 0)
            return -1;
    *state = realpath(top, NULL);
    return 0;
}

static int remove_tree(void **state)
{
    g_autofree char *top = *state;

    for (size_t i = 0; i < G_N_ELEMENTS(LINKS); i++)
        unlink(LINKS[i][0]);
    return rmdir("dir") || rmdir(top);
}

static void agrees_with_realpath(void **state G_GNUC_UNUSED)
{
    static const char *const names[] = {"dir", "near", "chain", "up", "root", ".", "..", ""};
    const size_t count = G_N_ELEMENTS(names);
    unsigned compared = 0;

    for (size_t i = 0; i < count * count * count; i++) {
        g_autofree char *path = g_strjoin("/", ".", names[i % count], names[i / count % count],
                                          names[i / count / count], NULL);
        g_autofree char *expected = realpath(path, NULL);
        g_autofree char *found = hostpath_resolve_here(path);

        if (expected) {
            assert_string_equal(found, expected);
            compared++;
        }
    }
    assert_true(compared > 100);
}

static void lists_links_and_keeps_what_is_missing(void **state)
{
    g_autofree char *path = hostpath_absolute("chain/up/dangling/file");
    g_autoptr(PathTrace) trace = path_trace("/", path, NULL, NULL);
    static const char *const followed[] = {"/chain", "/near", "/dir/up", "/dangling"};
    size_t top = strlen(*state);

    assert_string_equal(trace->real + top, "/no/such/file");
    assert_int_equal(trace->links->len, G_N_ELEMENTS(followed));
    for (guint i = 0; i < trace->links->len; i++)
        assert_string_equal((char *)trace->links->pdata[i] + top, followed[i]);
}

static void ends_on_a_loop(void **state)
{
    g_autofree char *found = hostpath_resolve_here("loop/file");

    assert_string_equal(found + strlen(*state), "/loop/file");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(agrees_with_realpath),
        cmocka_unit_test(lists_links_and_keeps_what_is_missing),
        cmocka_unit_test(ends_on_a_loop),
    };

    return cmocka_run_group_tests(tests, make_tree, remove_tree);
}
