/* The journal from its writer to its reader, in the cases that a real run is slow to reach. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#include <fcntl.h>
#include <string.h>
#include <unistd.h>

#include "fs/record/journal.h"
#include "launcher/common/recorder.h"
#include "launcher/store/catalog.h"
#include "launcher/store/runs.h"
#include "launcher/worker/journal.h"
#include "policy/base/fd.h"

#define WRITERS 4
#define PER_WRITER 2000

typedef struct {
    char *top;
    Workspace *workspace;
    Recorder *run;
    Journal *journal;
} Fixture;

static void begin_run(Fixture *f)
{
    f->run = recorder_open(f->workspace, NULL, NULL, NULL);
    assert_non_null(f->run);
    f->journal = journal_new(recorder_journal_fd(f->run), NULL);
}

static void end_run(Fixture *f)
{
    g_clear_pointer(&f->journal, journal_free);
    if (f->run)
        recorder_end(f->run, 0);
    g_clear_pointer(&f->run, recorder_free);
}

static int set_up(void **state)
{
    Fixture *f = g_new0(Fixture, 1);
    char *top = g_dir_make_tmp("wsfs-journal-XXXXXX", NULL);
    StorePaths paths = {top, top, top, top, top, top, top};

    f->top = top;
    f->workspace = workspace_new(&paths, "w", "/p", NULL);
    assert_true(store_make_dir(f->workspace->dir, NULL));
    begin_run(f);
    *state = f;
    return 0;
}

static void remove_tree(const char *path)
{
    g_autoptr(GPtrArray) names = store_list_dir(path, NULL);

    for (guint i = 0; names && i < names->len; i++) {
        g_autofree char *child = g_build_filename(path, names->pdata[i], NULL);

        remove_tree(child);
    }
    assert_int_equal(remove(path), 0);
}

static int tear_down(void **state)
{
    Fixture *f = *state;

    end_run(f);
    remove_tree(f->top);
    g_free(f->workspace);
    g_free(f->top);
    g_free(f);
    return 0;
}

static void refuse(const Fixture *f, const char *subject)
{
    journal_refuse(f->journal, "connect", subject, "not listed", NULL);
}

static off_t journal_size(const Fixture *f)
{
    return lseek(recorder_journal_fd(f->run), 0, SEEK_END);
}

static void assert_says(const GPtrArray *sentences, const char *words)
{
    for (guint i = 0; i < sentences->len; i++) {
        if (strstr(sentences->pdata[i], words))
            return;
    }
    fail_msg("nothing says \"%s\"", words);
}

static void a_flood_is_bounded_and_announced(void **state)
{
    Fixture *f = *state;

    for (int i = 0; i < 30000; i++) {
        g_autofree char *host = g_strdup_printf("host%d.example", i);

        refuse(f, host);
    }
    assert_in_range(journal_size(f), 1000 << 10, 1100 << 10);

    g_autoptr(HistoryRun) run = history_read(f->workspace, 1);
    assert_says(run->refusal_gaps, "later refusals are missing");
}

static void repeats_cost_nothing_and_are_counted(void **state)
{
    Fixture *f = *state;

    for (int i = 0; i < 100000; i++)
        refuse(f, "example.org:443");
    assert_in_range(journal_size(f), 1, 4096);
    end_run(f);

    g_autoptr(HistoryRun) run = history_read(f->workspace, 1);
    assert_int_equal(run->refusals->len, 1);
    assert_int_equal(((HistoryRefusal *)run->refusals->pdata[0])->count, 100000);
}

static void a_torn_record_spares_the_next(void **state)
{
    static const char torn[] = "\036R\t1\t1\thalf\0\0\0", odd[] = "a\tb\nc\036d\\n\377";
    Fixture *f = *state;

    assert_true(write(recorder_journal_fd(f->run), torn, sizeof torn) > 0);
    refuse(f, odd);

    g_autoptr(HistoryRun) run = history_read(f->workspace, 1);
    assert_int_equal(run->refusals->len, 1);
    assert_string_equal(((HistoryRefusal *)run->refusals->pdata[0])->subject, odd);
    assert_says(run->refusal_gaps, "damaged");
}

static void a_failed_write_is_owned_up_to(void **state)
{
    Fixture *f = *state;
    int fd = recorder_journal_fd(f->run);
    g_auto(Fd) saved = dup(fd);
    g_auto(Fd) full = open("/dev/full", O_WRONLY | O_CLOEXEC);

    assert_int_equal(dup2(full, fd), fd);
    refuse(f, "lost");
    assert_int_equal(dup2(saved, fd), fd);
    end_run(f);

    g_autoptr(HistoryRun) run = history_read(f->workspace, 1);
    assert_says(run->refusal_gaps, "could not be written");
}

static void *write_many(void *data)
{
    Fixture own = *(Fixture *)data;

    own.journal = journal_new(recorder_journal_fd(own.run), NULL);
    for (int i = 0; i < PER_WRITER; i++) {
        g_autofree char *host = g_strdup_printf("%p.%d", (void *)g_thread_self(), i);

        refuse(i % 2 ? &own : data, host);
    }
    journal_free(own.journal);
    return NULL;
}

static void writers_do_not_mix_their_records(void **state)
{
    Fixture *f = *state;
    GThread *threads[WRITERS];

    for (int i = 0; i < WRITERS; i++)
        threads[i] = g_thread_new(NULL, write_many, f);
    for (int i = 0; i < WRITERS; i++)
        g_thread_join(threads[i]);

    g_autoptr(HistoryRun) run = history_read(f->workspace, 1);
    assert_int_equal(run->refusals->len, WRITERS * PER_WRITER);
    assert_int_equal(run->refusal_gaps->len, 0);
}

static void old_runs_go_loudly_but_not_for_idle_ones(void **state)
{
    Fixture *f = *state;
    g_autoptr(Recorder) live = NULL;

    refuse(f, "first");
    for (unsigned i = 0; i < HISTORY_RUN_LIMIT + 10; i++) {
        end_run(f);
        begin_run(f);
    }
    assert_int_equal(recorder_number(f->run), 2);
    assert_null(runs_pruned_notice(f->workspace));

    live = recorder_open(f->workspace, NULL, NULL, NULL);
    for (unsigned i = 0; i < HISTORY_RUN_LIMIT + 10; i++) {
        refuse(f, "later");
        end_run(f);
        begin_run(f);
    }
    end_run(f);
    g_autoptr(GArray) numbers = runs_list(f->workspace, NULL);
    assert_int_equal(numbers->len, HISTORY_RUN_LIMIT + 1);
    assert_int_equal(g_array_index(numbers, unsigned, 0), recorder_number(live));
    assert_non_null(runs_pruned_notice(f->workspace));
}

static void large_runs_are_pruned_by_size(void **state)
{
    Fixture *f = *state;

    for (int i = 0; i < 5; i++) {
        assert_int_equal(ftruncate(recorder_journal_fd(f->run), HISTORY_SIZE_LIMIT / 3), 0);
        end_run(f);
        begin_run(f);
    }
    end_run(f);

    g_autoptr(GArray) numbers = runs_list(f->workspace, NULL);
    assert_int_equal(numbers->len, 2);
    assert_int_equal(g_array_index(numbers, unsigned, 1), 5);
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(a_flood_is_bounded_and_announced), TEST(repeats_cost_nothing_and_are_counted),
        TEST(a_torn_record_spares_the_next),    TEST(a_failed_write_is_owned_up_to),
        TEST(writers_do_not_mix_their_records), TEST(old_runs_go_loudly_but_not_for_idle_ones),
        TEST(large_runs_are_pruned_by_size),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
