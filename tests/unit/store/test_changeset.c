/* What undo takes for its own file. A real run cannot choose the inode numbers that it gets. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "launcher/history/changeset.h"

static void a_held_copy_gives_way_to_the_older_original(void **state G_GNUC_UNUSED)
{
    const Stamp copy = {.ino = 7, .size = 14, .mtime = 200, .mode = S_IFREG | 0644};

    for (guint64 ino = copy.ino; ino <= copy.ino + 1; ino++) {
        const Stamp older = {.ino = ino, .size = 14, .mtime = 100, .mode = copy.mode};
        const Stamp newer = {.ino = ino, .size = 14, .mtime = 300, .mode = copy.mode};

        assert_true(item_matches_in_place(&(Item){.last = copy, .is_held = true}, &older));
        assert_false(item_matches_in_place(&(Item){.last = copy, .is_held = true}, &newer));
        assert_false(item_matches_in_place(&(Item){.last = copy}, &older));
        /* Under another name it is another file. */
        assert_false(item_matches(&(Item){.last = copy, .is_held = true}, &older));
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_held_copy_gives_way_to_the_older_original),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
