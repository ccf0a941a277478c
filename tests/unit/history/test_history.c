/* History from the saver to its readers, without a gate: versions, damage, steps and space. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>

#include "fs/history/checkpoint.h"
#include "fs/history/reader.h"
#include "fs/history/saver.h"
#include "fs/history/store.h"
#include "policy/base/file.h"

#define LIMIT ((guint64)4 * 1024 * 1024)
#define LARGE ((size_t)300 * 1024)

typedef struct {
    char *top;
    Fd workspace, dir, tree;
    unsigned run;
    Saver *saver;
    RunCommand *command;
    unsigned flags;
} Fixture;

static void next_command(Fixture *f, const char *line)
{
    static guint64 id;

    g_clear_pointer(&f->command, g_atomic_rc_box_release);
    f->command = run_command_new(++id, COMMAND_WHOLE, line);
}

static void next_run(Fixture *f)
{
    g_clear_pointer(&f->saver, saver_free);
    f->saver = saver_new(dup(f->dir), ++f->run, LIMIT, extent_new(NULL, "/", NULL, false), "run");
}

static int set_up(void **state)
{
    Fixture *f = *state = g_new0(Fixture, 1);

    f->top = g_dir_make_tmp("wsfs-history-XXXXXX", NULL);
    f->workspace = open(f->top, O_PATH);
    f->dir = space_open(f->top, true);
    mkdirat(f->workspace, "tree", 0700);
    f->tree = openat(f->workspace, "tree", O_PATH);
    next_run(f);
    next_command(f, "first");
    return 0;
}

static int tear_down(void **state)
{
    Fixture *f = *state;
    const char *argv[] = {"rm", "-rf", f->top, NULL};

    g_clear_pointer(&f->saver, saver_free);
    g_spawn_sync(NULL, (char **)argv, NULL, G_SPAWN_SEARCH_PATH, NULL, NULL, NULL, NULL, NULL,
                 NULL);
    g_atomic_rc_box_release(f->command);
    fd_clear(&f->workspace);
    fd_clear(&f->dir);
    fd_clear(&f->tree);
    g_free(f->top);
    g_free(f);
    return 0;
}

/* As the user would. A text of one letter is repeated to fill `size`. */
static struct stat put(const Fixture *f, const char *name, const char *text, size_t size)
{
    g_auto(Fd) fd = openat(f->tree, name, O_WRONLY | O_CREAT | O_TRUNC, 0644);
    g_autofree char *data = size ? g_strnfill(size, *text) : g_strdup(text);
    struct stat st;

    assert_int_equal(file_send(fd, data, size ?: strlen(text)), 0);
    assert_int_equal(fstat(fd, &st), 0);
    return st;
}

static SaveChange begin(const Fixture *f, LogKind kind, const char *name)
{
    SaveChange change = {
        .kind = kind,
        .type = S_IFREG,
        .at = {name, {.is_logged = true, .flags = f->flags}, f->tree, name, .fd = -1},
        .from = {"", .fd = -1, .is_new = true},
        .command = f->command,
    };

    assert_int_equal(saver_begin(f->saver, &change), 0);
    return change;
}

static void run_writes(const Fixture *f, const char *name, const char *text, size_t size)
{
    SaveChange change = begin(f, faccessat(f->tree, name, F_OK, 0) ? LOG_CREATE : LOG_WRITE, name);
    struct stat st = put(f, name, text, size);

    saver_commit(f->saver, &change, true, &st);
}

static void run_removes(const Fixture *f, const char *name)
{
    SaveChange change = begin(f, LOG_REMOVE, name);

    assert_int_equal(unlinkat(f->tree, name, 0), 0);
    saver_commit(f->saver, &change, true, NULL);
}

static LogLengths end_run(Fixture *f)
{
    LogLengths lengths;

    g_clear_pointer(&f->saver, saver_free);
    space_lengths(f->dir, f->run, &lengths);
    return lengths;
}

static void describe_content(GString *text, const Fixture *f, const LogRecord *record)
{
    static const char *const states[] = {"", "", "=pruned", "=damaged"};
    g_auto(Fd) fd = -1;
    VersionState state = version_open(f->dir, &record->version, &fd);
    char start[9] = "";

    if (state == VERSION_WHOLE)
        file_read_at(fd, start, MIN(record->version.size, 8),
                     (off_t)record->version.content.offset);
    g_string_append_printf(text, "%s%s%s%s", *start ? "=" : states[state], start,
                           record->flags & LOG_ORIGINAL ? "!" : "",
                           record->flags & LOG_IN_DOUBT ? "?" : "");
}

/* Each record as KIND STEP PATH, "=" and its content, "!" for an original, "?" for doubt. */
static char *describe(const Fixture *f, unsigned number, LogLengths ended)
{
    g_autoptr(LogRun) run = log_run_read(f->dir, number, ended, false);
    g_autoptr(LogReader) reader = log_reader_new(f->dir, run);
    GString *text = g_string_new(NULL);

    for (const LogRecord *record; (record = log_reader_next(reader));) {
        g_string_append_printf(text, " %c%u:%s", record->kind, record->step, record->path);
        describe_content(text, f, record);
    }
    if (run->damage || log_reader_damage(reader))
        g_string_append(text, " DAMAGE");
    return g_strchug(g_string_free(text, FALSE));
}

static void expect(const Fixture *f, unsigned number, const char *wanted)
{
    LogLengths ended;

    space_lengths(f->dir, number, &ended);
    g_autofree char *found = describe(f, number, ended);
    assert_string_equal(found, wanted);
}

static void test_what_the_user_writes_in_between_is_a_version(void **state)
{
    Fixture *f = *state;

    put(f, "f", "mine", 0);
    run_writes(f, "f", "one", 0);
    run_writes(f, "f", "two", 0);
    put(f, "f", "again", 0);
    run_removes(f, "f");
    end_run(f);
    expect(f, 1, "w1:f=mine! s1:f=one w1:f=one s1:f=two d1:f=again!");
}

static void test_later_runs_know_what_a_run_has_made(void **state)
{
    Fixture *f = *state;

    run_writes(f, "made", "one", 0);
    run_writes(f, "edited", "one", 0);
    next_run(f);
    put(f, "edited", "mine", 0);
    run_removes(f, "made");
    run_removes(f, "edited");
    end_run(f);
    expect(f, 2, "d1:made=one d1:edited=mine!");
    assert_false(space_must_keep(f->dir, 1));
    assert_true(space_must_keep(f->dir, 2));
}

static void test_a_change_that_fails_leaves_no_record_and_no_step(void **state)
{
    Fixture *f = *state;

    put(f, "f", "x", LARGE);
    SaveChange change = begin(f, LOG_REMOVE, "f");
    saver_commit(f->saver, &change, false, NULL);
    next_command(f, "second");
    run_writes(f, "g", "one", 0);

    g_autoptr(LogRun) run = log_run_read(f->dir, 1, end_run(f), false);
    assert_int_equal(run->steps->len, 1);
    assert_string_equal(((LogStep *)run->steps->pdata[0])->command, "second");
    assert_int_equal(space_used(f->dir).originals, 0);
    expect(f, 1, "c1:g s1:g=one");
}

static void test_the_last_change_of_a_killed_run_is_in_doubt(void **state)
{
    Fixture *f = *state;

    put(f, "a", "a", 0);
    put(f, "b", "b", 0);
    run_removes(f, "a");
    SaveChange change = begin(f, LOG_REMOVE, "b");
    g_autofree char *found = describe(f, 1, (LogLengths){0});
    saver_commit(f->saver, &change, false, NULL);
    assert_string_equal(found, "d1:a=a! d1:b=b!?");
}

static void test_summaries_leave_out_temporary_files_and_end_at_a_checkpoint(void **state)
{
    Fixture *f = *state;

    f->flags = LOG_REBUILT;
    for (char name[] = "a"; *name < 'g'; ++*name)
        run_writes(f, name, "x", 0);
    f->flags = 0;
    run_writes(f, "temporary", "x", 0);
    run_removes(f, "temporary");
    run_writes(f, "source", "x", 0);
    assert_true(checkpoint_add(f->workspace, 0, "now") > 0);
    run_writes(f, "source", "yy", 0);

    g_autoptr(LogRun) run = log_run_read(f->dir, 1, (LogLengths){0}, true);
    const LogStep *first = run->steps->pdata[0], *second = run->steps->pdata[1];
    assert_int_equal(run->steps->len, 2);
    assert_int_equal(first->files, 7);
    assert_string_equal(first->paths->pdata[0], "source");
    assert_string_equal(second->command, "first");
}

static void expect_damage(const Fixture *f, LogLengths ended, const char *name, off_t offset)
{
    g_autofree char *found = describe(f, 1, ended);

    if (!strstr(found, "DAMAGE") && !strstr(found, "=damaged"))
        fail_msg("%s at %ld went unnoticed: %s", name, (long)offset, found);
}

static void test_every_flipped_byte_cut_and_loss_shows(void **state)
{
    static const char *const names[] = {"1/log", "1/steps", "1/original/pack1", "1/made/pack1"};
    Fixture *f = *state;

    put(f, "f", "mine", 0);
    run_writes(f, "f", "one", 0);
    next_command(f, "second");
    run_removes(f, "f");

    LogLengths ended = end_run(f);
    for (size_t i = 0; i < G_N_ELEMENTS(names); i++) {
        g_auto(Fd) fd = openat(f->dir, names[i], O_RDWR);
        char whole[4096];
        int size = file_read_at(fd, whole, sizeof whole, 0);

        assert_true(size > 0);
        for (off_t at = 0; at < size; at++) {
            file_write_at(fd, &(char){(char)(whole[at] ^ 1)}, 1, at);
            expect_damage(f, ended, names[i], at);
            expect_damage(f, (LogLengths){0}, names[i], at);
            assert_int_equal(ftruncate(fd, at), 0);
            expect_damage(f, ended, names[i], at);
            file_write_at(fd, whole, size, 0);
        }
        renameat(f->dir, names[i], f->dir, "aside");
        expect_damage(f, ended, names[i], -1);
        expect_damage(f, (LogLengths){0}, names[i], -1);
        renameat(f->dir, "aside", f->dir, names[i]);
    }
    expect(f, 1, "w1:f=mine! s1:f=one d2:f=one");
}

static void test_swapped_logs_and_linked_versions_show(void **state)
{
    const struct timespec times[] = {{1, 0}, {1, 0}};
    Fixture *f = *state;

    for (char name[] = "a"; *name < 'c'; ++*name) {
        put(f, name, name, LARGE);
        utimensat(f->tree, name, times, 0);
        run_removes(f, name);
    }
    next_run(f);
    run_writes(f, "c", "c", 0);
    end_run(f);
    expect(f, 1, "d1:a=aaaaaaaa! d1:b=bbbbbbbb!");

    g_autofree char *first = g_strdup_printf("1/original/%0*d", SPACE_LINK_DIGITS, 1);
    g_autofree char *second = g_strdup_printf("1/original/%0*d", SPACE_LINK_DIGITS, 2);
    renameat2(f->dir, first, f->dir, second, RENAME_EXCHANGE);
    expect(f, 1, "d1:a=damaged! d1:b=damaged!");
    renameat2(f->dir, "1/log", f->dir, "2/log", RENAME_EXCHANGE);
    expect(f, 2, "DAMAGE");
}

static void test_the_limit_takes_what_tools_make_then_the_largest_and_no_original(void **state)
{
    Fixture *f = *state;

    put(f, "mine", "m", 2 * LIMIT);
    run_writes(f, "small", "s", 0);
    run_writes(f, "large", "", LIMIT * 7 / 16);
    run_writes(f, "less", "", LIMIT * 6 / 16);
    run_writes(f, "least", "", LIMIT * 5 / 16);
    run_writes(f, "built", "", LARGE);
    next_run(f);
    f->flags = LOG_REBUILT;
    run_removes(f, "built");
    f->flags = 0;
    for (const char *const *name =
             (const char *[]){"mine", "small", "large", "less", "least", NULL};
         *name; name++)
        run_removes(f, *name);
    end_run(f);
    expect(f, 2, "d1:built=pruned d1:mine=mmmmmmmm! d1:small=s d1:large=pruned d1:less d1:least");
    assert_int_equal(space_used(f->dir).originals, 2 * LIMIT);
}

static void test_after_seven_days_an_original_comes_under_the_limit(void **state)
{
    const time_t then = time(NULL) - SPACE_KEEP_SECONDS - 1;
    Fixture *f = *state;

    put(f, "mine", "m", LARGE);
    run_removes(f, "mine");
    end_run(f);
    space_spend(f->dir, 2, 1);
    expect(f, 1, "d1:mine=mmmmmmmm!");
    utimensat(f->dir, "1/log", (struct timespec[]){{then, 0}, {then, 0}}, 0);
    assert_false(space_must_keep(f->dir, 1));
    space_spend(f->dir, 2 * LIMIT, LIMIT);
    expect(f, 1, "d1:mine=mmmmmmmm!");
    space_spend(f->dir, 2, 1);
    expect(f, 1, "d1:mine=pruned!");
}

/* Some 40 MiB of records, more than the log and its reserve take. */
static void flood(const Fixture *f, const char *name)
{
    g_autofree char *padding = g_strnfill(4000, 'x');
    g_autofree char *path = g_build_filename("/", padding, name, NULL);
    struct stat st = put(f, "any", "", 0);

    for (int i = 0; i < 5000; i++) {
        SaveChange change = {LOG_CREATE,
                             S_IFREG,
                             {path, {.flags = LOG_REBUILT}, .is_new = true},
                             {"", .is_new = true},
                             .command = f->command};

        assert_int_equal(saver_begin(f->saver, &change), 0);
        saver_commit(f->saver, &change, true, &st);
    }
}

static void test_a_full_log_has_room_for_originals_and_for_what_could_run_outside(void **state)
{
    Fixture *f = *state;

    put(f, "mine", "mine", 0);
    flood(f, "junk");
    assert_in_range(space_log_length(f->dir, 1), 32 << 20, 33 << 20);
    flood(f, "Makefile");
    assert_in_range(space_log_length(f->dir, 1), 36 << 20, 37 << 20);
    run_removes(f, "mine");

    LogLengths ended = end_run(f);
    g_autoptr(LogRun) run = log_run_read(f->dir, 1, ended, false);
    g_autofree char *found = describe(f, 1, ended);
    assert_true(run->is_incomplete && g_str_has_suffix(found, "/Makefile d1:mine=mine!"));
}

static void test_a_run_cannot_push_out_or_shadow_the_users_checkpoint(void **state)
{
    g_autofree char *label = g_strnfill(CHECKPOINT_LABEL_LIMIT, 'x');
    const char *damage = NULL;
    Fixture *f = *state;
    gint64 moment = checkpoint_add(f->workspace, 0, "safe"), result = 0;

    assert_true(checkpoint_add(f->workspace, 1, "safe") > moment);
    for (int i = 0; i < 10000 && result >= 0; i++)
        result = checkpoint_add(f->workspace, 1, label);
    assert_int_equal(result, -EDQUOT);
    assert_true(checkpoint_add(f->workspace, 0, "later") > 0);

    g_autoptr(GArray) all = log_checkpoints(f->workspace, &damage);
    assert_int_equal(log_checkpoint_find(all, "safe")->at.moment, moment);
    assert_null(damage);
}

static void expect_line(const char *wanted, bool is_agents, const char *const *argv)
{
    g_autofree char *line = command_line((char *const *)argv, is_agents);

    assert_string_equal(line, wanted);
}

#define ARGV(...) ((const char *const[]){__VA_ARGS__, NULL})

static void test_an_agents_wrappers_are_taken_off(void **state G_GNUC_UNUSED)
{
    const char *claude = "source s.sh || true && { 'eval' 'x=${#y}' || :; } && "
                         "eval 'echo '\"'\"'a b'\"'\"' >f' < /dev/null && pwd -P >| /tmp/cwd";
    g_autofree char *quoted = g_shell_quote(claude);
    g_autofree char *boxed = g_strconcat("bwrap --ro-bind / / -- /bin/zsh -c ", quoted, NULL);

    expect_line("echo 'a b' >f", true, ARGV("/bin/zsh", "-c", "-l", claude));
    expect_line("echo 'a b' >f", true, ARGV("/bin/zsh", "-c", boxed));
    expect_line("rm x", true,
                ARGV("bash", "-c",
                     "shopt -u x\n(\n  trap 'jobs -p > \"$_bgpids_file\"' EXIT\nrm x\n)\n"
                     "__code=$?\nexit $__code"));
    expect_line("a; b", true, ARGV("/bin/bash", "--norc", "-lc", "a; b"));
    expect_line("a; b", true, ARGV("codex-linux-sandbox", "--cwd", "/", "bash", "-lc", "a; b"));
    expect_line("eval 'x'; bash -c y", true, ARGV("sh", "-c", "eval 'x'; bash -c y"));
    expect_line("sh -c 'a; b'", false, ARGV("sh", "-c", "a; b"));
    expect_line("sed -i 's/a b//' ''", true, ARGV("sed", "-i", "s/a b//", ""));
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(test_what_the_user_writes_in_between_is_a_version),
        TEST(test_later_runs_know_what_a_run_has_made),
        TEST(test_a_change_that_fails_leaves_no_record_and_no_step),
        TEST(test_the_last_change_of_a_killed_run_is_in_doubt),
        TEST(test_summaries_leave_out_temporary_files_and_end_at_a_checkpoint),
        TEST(test_every_flipped_byte_cut_and_loss_shows),
        TEST(test_swapped_logs_and_linked_versions_show),
        TEST(test_the_limit_takes_what_tools_make_then_the_largest_and_no_original),
        TEST(test_after_seven_days_an_original_comes_under_the_limit),
        TEST(test_a_full_log_has_room_for_originals_and_for_what_could_run_outside),
        TEST(test_a_run_cannot_push_out_or_shadow_the_users_checkpoint),
        cmocka_unit_test(test_an_agents_wrappers_are_taken_off),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
