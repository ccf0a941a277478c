/* The replay alone: records in, and spans and the net effect out. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>

#include <cmocka.h>

#include "launcher/worker/history/effect.h"

#define CHOSEN true
#define OTHER false

static LogRecord record_of(LogKind kind, const char *path, mode_t type, guint64 inode, gint64 mtime)
{
    return (LogRecord){
        .kind = kind,
        .run = 1,
        .step = 1,
        .path = path,
        .from = "",
        .version = {.mode = type | 0644,
                    .device = 1,
                    .inode = inode,
                    .links = 1,
                    .size = (guint64)mtime,
                    .mtime = mtime,
                    .target = "",
                    .content.file = ""},
        .name = "",
        .old = "",
        .new = "",
    };
}

static void play(Playback *playback, bool is_chosen, LogRecord record)
{
    static unsigned number;

    playback_record(playback, &record, ++number, is_chosen);
}

static void make(Playback *playback, const char *path, mode_t type, guint64 inode)
{
    play(playback, CHOSEN, record_of(LOG_CREATE, path, type, 0, 0));
    play(playback, CHOSEN, record_of(LOG_RESULT, path, type, inode, 1));
}

/* A version is known by its time. */
static void edit(Playback *playback, bool is_chosen, const char *path, gint64 from, gint64 to)
{
    play(playback, is_chosen, record_of(LOG_WRITE, path, S_IFREG, 7, from));
    play(playback, is_chosen, record_of(LOG_RESULT, path, S_IFREG, 7, to));
}

static void move(Playback *playback, const char *from, const char *to, mode_t type, guint64 inode)
{
    LogRecord record = record_of(LOG_RENAME, to, type, inode, 1);

    record.from = from;
    play(playback, CHOSEN, record);
    play(playback, CHOSEN, record_of(LOG_RESULT, to, type, inode, 1));
}

static void move_ref(Playback *playback, const char *old, const char *new)
{
    LogRecord record = record_of(LOG_REF, "/p/.git", 0, 0, 0);

    record.name = "refs/heads/main";
    record.old = old;
    record.new = new;
    play(playback, CHOSEN, record);
}

static void assert_effects(const Playback *playback, const char *expected)
{
    g_autoptr(GArray) effects = effect_list(playback);
    g_autoptr(GString) text = g_string_new(NULL);

    for (guint i = 0; i < effects->len; i++) {
        const Effect *effect = &g_array_index(effects, Effect, i);

        g_string_append_printf(text, "%s %s;", effect_kind_name(effect->kind), effect->path);
    }
    assert_string_equal(text->str, expected);
}

/* As "BEFORE-AFTER;", the latest first. */
static void assert_spans(const Playback *playback, const char *path, const char *expected)
{
    g_autoptr(GString) text = g_string_new(NULL);

    for (const Span *span = tree_find(playback->tree->host, path)->spans; span;
         span = span->earlier)
        g_string_append_printf(text, "%d-%d;", (int)span->before->mtime, (int)span->after->mtime);
    assert_string_equal(text->str, expected);
}

static void test_edits_in_a_row_are_one_span(void **state G_GNUC_UNUSED)
{
    g_autoptr(Playback) playback = playback_new();

    edit(playback, CHOSEN, "/p/f", 1, 2);
    edit(playback, CHOSEN, "/p/f", 2, 3);
    assert_spans(playback, "/p/f", "1-3;");
    assert_effects(playback, "changed /p/f;");
}

static void test_a_version_that_no_record_left_is_someone_elses(void **state G_GNUC_UNUSED)
{
    g_autoptr(Playback) playback = playback_new();

    edit(playback, CHOSEN, "/p/f", 1, 2);
    edit(playback, CHOSEN, "/p/f", 3, 4);
    assert_spans(playback, "/p/f", "3-4;1-2;");
}

static void test_a_step_that_is_not_chosen_divides_the_span(void **state G_GNUC_UNUSED)
{
    g_autoptr(Playback) playback = playback_new();

    edit(playback, CHOSEN, "/p/f", 1, 2);
    edit(playback, OTHER, "/p/f", 2, 3);
    edit(playback, CHOSEN, "/p/f", 3, 4);
    assert_spans(playback, "/p/f", "3-4;1-2;");
}

static void test_a_temporary_file_has_no_effect(void **state G_GNUC_UNUSED)
{
    g_autoptr(Playback) playback = playback_new();

    make(playback, "/p/tmp", S_IFREG, 7);
    play(playback, CHOSEN, record_of(LOG_REMOVE, "/p/tmp", S_IFREG, 7, 1));
    assert_effects(playback, "");
}

static void test_a_directory_carries_what_was_made_in_it(void **state G_GNUC_UNUSED)
{
    g_autoptr(Playback) playback = playback_new();

    make(playback, "/p/old/new", S_IFREG, 7);
    move(playback, "/p/old", "/p/moved", S_IFDIR, 8);
    assert_effects(playback, "renamed /p/moved;created /p/moved/new;");
    move(playback, "/p/moved", "/p/old", S_IFDIR, 8);
    assert_effects(playback, "created /p/old/new;");
}

static void test_a_ref_has_a_span_between_the_moves_of_others(void **state G_GNUC_UNUSED)
{
    g_autoptr(Playback) playback = playback_new();

    move_ref(playback, "a", "b");
    move_ref(playback, "b", "c");
    move_ref(playback, "d", "e");

    const GArray *spans = ((const RefChain *)playback->refs->pdata[0])->spans;
    assert_int_equal(spans->len, 2);
    assert_string_equal(g_array_index(spans, RefSpan, 0).old, "a");
    assert_string_equal(g_array_index(spans, RefSpan, 0).new, "c");
    assert_string_equal(g_array_index(spans, RefSpan, 1).old, "d");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_edits_in_a_row_are_one_span),
        cmocka_unit_test(test_a_version_that_no_record_left_is_someone_elses),
        cmocka_unit_test(test_a_step_that_is_not_chosen_divides_the_span),
        cmocka_unit_test(test_a_temporary_file_has_no_effect),
        cmocka_unit_test(test_a_directory_carries_what_was_made_in_it),
        cmocka_unit_test(test_a_ref_has_a_span_between_the_moves_of_others),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
