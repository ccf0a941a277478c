/* What the end-to-end tests cannot stage: clocks that stand still, races, results cut short. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#include "launcher/check/facts.h"
#include "launcher/check/record.h"
#include "launcher/check/tracked.h"
#include "launcher/check/tracker.h"
#include "launcher/check/trial.h"
#include "policy/base/fd.h"
#include "policy/base/file.h"
#include "policy/build/build.h"

static int make_file(void **state)
{
    g_autofree char *made = g_dir_make_tmp("wsfs-check-XXXXXX", NULL);
    g_autofree char *dir = realpath(made, NULL);

    *state = g_build_filename(dir, "file", NULL);
    return g_file_set_contents(*state, "content", -1, NULL) ? 0 : -1;
}

static int remove_file(void **state)
{
    g_autofree char *path = *state;
    g_autofree char *dir = g_path_get_dirname(path);

    return unlink(path) | rmdir(dir);
}

static GVariant *facts_of(const char *path, const Fact *fact)
{
    FactsBuilder *builder = facts_builder_new();

    facts_add(builder, path, fact);
    return g_variant_ref_sink(facts_build(builder));
}

/* The stamp is the file's and the digest is not, as after a change that left ctime alone. */
static bool holds_with_other_content(const char *path, FactCompare compare, gint64 seconds_later)
{
    Fact fact = {.kind = FACT_FILE, .compare = compare};
    FactChange change;

    assert_true(stamp_read(AT_FDCWD, path, 0, &fact.stamp));
    g_autoptr(GVariant) facts = facts_of(path, &fact);
    bool same = facts_hold(facts, NULL, fact.stamp.ctime + seconds_later * NS_PER_SECOND, &change);
    g_free(change.path);
    return same;
}

static void content_is_compared_until_the_stamp_can_be_trusted(void **state)
{
    assert_false(holds_with_other_content(*state, COMPARE_UNTIL_SETTLED, -3600));
    assert_false(holds_with_other_content(*state, COMPARE_UNTIL_SETTLED, 2));
    assert_true(holds_with_other_content(*state, COMPARE_UNTIL_SETTLED, 4));
    assert_false(holds_with_other_content(*state, COMPARE_ALWAYS, 3600));
}

static void only_known_filesystems_are_reliable(void **state)
{
    g_auto(Fd) tmpfs = memfd_create("test", MFD_CLOEXEC);
    g_auto(Fd) proc = open("/proc", O_PATH | O_CLOEXEC);

    (void)state;
    assert_true(tracked_has_true_ctime(tmpfs));
    assert_false(tracked_has_true_ctime(proc));
}

static void a_fresh_stamp_is_waited_out(void **state)
{
    Stamp fine = {.ctime = stamp_now() | 1};
    Stamp coarse = {.ctime = stamp_now() / NS_PER_SECOND * NS_PER_SECOND};

    (void)state;
    tracked_await_tick(&fine);
    assert_true(stamp_now() > fine.ctime + NS_PER_SECOND / 100);
    tracked_await_tick(&coarse);
    assert_true(stamp_now() > coarse.ctime + NS_PER_SECOND);
}

static void a_result_cut_short_is_refused(void **state)
{
    g_auto(Fd) fd = memfd_create("test", MFD_CLOEXEC);
    g_autoptr(Tracker) tracker = tracker_new(NULL, fd, NULL);
    char *doubt = NULL;

    (void)state;
    tracker_finish(tracker);
    g_autoptr(GVariant) whole = tracker_result(fd, &doubt);
    assert_non_null(whole);
    for (off_t size = lseek(fd, 0, SEEK_END) - 1; size >= 0; size--) {
        assert_int_equal(ftruncate(fd, size), 0);
        assert_null(tracker_result(fd, &doubt));
        assert_non_null(doubt);
        g_clear_pointer(&doubt, g_free);
    }
}

static Policy *policy_around(const char *path)
{
    g_autofree char *dir = g_path_get_dirname(path);
    g_autoptr(GPtrArray) rules = g_ptr_array_new();

    return policy_new(&(PolicySpec){.workspace = dir, .home = "/nonexistent", .rules = rules},
                      NULL);
}

static struct stat stat_of(const char *path)
{
    struct stat st;

    assert_int_equal(stat(path, &st), 0);
    return st;
}

/* The facts of a run that looked `path` up and then met `event` there; NULL if it has a doubt. */
static GVariant *facts_after(const char *path, FsEvent event)
{
    g_autoptr(Policy) policy = policy_around(path);
    g_auto(Fd) fd = memfd_create("test", MFD_CLOEXEC);
    g_autoptr(Tracker) tracker = tracker_new(policy, fd, NULL);
    g_autofree char *doubt = NULL;
    struct stat st = stat_of(path);

    tracker_observe(tracker, &(FsEvent){.kind = FS_EVENT_STAT, .path = path, .st = &st});
    event.op = "test";
    event.path = path;
    tracker_observe(tracker, &event);
    tracker_finish(tracker);
    return tracker_result(fd, &doubt);
}

static bool is_trusted_after(const char *path, FsEvent event)
{
    g_autoptr(GVariant) facts = facts_after(path, event);

    return facts != NULL;
}

static Fact first_fact_after(const char *path, FsEvent event)
{
    g_autoptr(GVariant) facts = facts_after(path, event);

    assert_non_null(facts);
    g_autoptr(GVariant) rows = g_variant_get_child_value(facts, 0);
    return *(const Fact *)g_variant_get_data(rows);
}

static void a_failure_that_tells_of_a_race_is_not_trusted(void **state)
{
    assert_true(is_trusted_after(*state, (FsEvent){.kind = FS_EVENT_OTHER, .error = EINVAL}));
    assert_false(is_trusted_after(*state, (FsEvent){.kind = FS_EVENT_OTHER, .error = EEXIST}));
    assert_false(is_trusted_after(*state, (FsEvent){.kind = FS_EVENT_OTHER, .error = ENOENT}));
}

static void what_cannot_be_followed_is_not_trusted(void **state)
{
    struct stat st = stat_of(*state);

    assert_true(is_trusted_after(*state, (FsEvent){.kind = FS_EVENT_READ, .st = &st}));
    assert_false(is_trusted_after(*state, (FsEvent){.kind = FS_EVENT_WRITE}));
    assert_false(is_trusted_after(*state, (FsEvent){.kind = FS_EVENT_LIST, .st = &st}));
    assert_false(is_trusted_after(*state, (FsEvent){.kind = FS_EVENT_EXCHANGE, .st = &st}));
}

static void a_directory_must_look_the_same_each_time(void **state)
{
    g_autofree char *dir = g_path_get_dirname(*state);
    struct stat st = stat_of(dir);

    st.st_size++;
    assert_true(is_trusted_after(dir, (FsEvent){.kind = FS_EVENT_STAT, .st = &st}));
    st.st_mode ^= S_IXOTH;
    assert_false(is_trusted_after(dir, (FsEvent){.kind = FS_EVENT_STAT, .st = &st}));
}

/* The second fact is the one that compares its ctime. */
static void a_directory_that_denied_something_counts_whole(void **state)
{
    g_autofree char *dir = g_path_get_dirname(*state);

    for (int i = 0; i < 2; i++) {
        FsEvent denial = {.kind = FS_EVENT_OTHER, .error = i ? EACCES : EPERM};
        g_autoptr(GVariant) facts = facts_after(dir, denial);

        assert_int_equal(facts_count(facts), 2);
    }
}

static void a_fresh_file_is_waited_for_and_hashed(void **state)
{
    assert_int_equal(utimensat(AT_FDCWD, *state, NULL, 0), 0);
    struct stat st = stat_of(*state);
    Fact output = first_fact_after(*state, (FsEvent){.kind = FS_EVENT_CREATE, .st = &st});

    assert_true(stamp_now() > output.stamp.ctime + NS_PER_SECOND / 100);
    assert_true(output.compare != COMPARE_NEVER || facts_stamp_settled(&output.stamp, stamp_now()));
}

static void a_file_with_unreliable_times_is_always_hashed(void **state)
{
    g_autoptr(Tracker) tracker = tracker_new(NULL, -1, NULL);
    struct stat st = stat_of("/proc/version");
    Digest digest;

    (void)state;
    assert_int_equal(tracked_digest(tracker, "/proc/version", &st, &digest), COMPARE_ALWAYS);
}

static void too_many_paths_are_not_trusted(void **state)
{
    g_autofree char *dir = g_path_get_dirname(*state);
    g_autoptr(Policy) policy = policy_around(*state);
    g_autoptr(Tracker) tracker = tracker_new(policy, -1, NULL);

    for (int i = 0; i <= TRACKER_MAX_PATHS; i++) {
        g_autofree char *path = g_strdup_printf("%s/%d", dir, i);

        assert_null(tracker->doubt);
        tracker_observe(tracker, &(FsEvent){.kind = FS_EVENT_STAT, .path = path, .error = ENOENT});
    }
    assert_non_null(tracker->doubt);
}

static bool holds(const Policy *policy, const char *path, const Fact *fact)
{
    g_autoptr(GVariant) facts = facts_of(path, fact);
    FactChange change;
    bool result = facts_hold(facts, policy, 0, &change);

    g_free(change.path);
    return result;
}

static void every_byte_of_a_stamp_counts(void **state)
{
    Fact fact = {.kind = FACT_FILE};

    assert_true(stamp_read(AT_FDCWD, *state, 0, &fact.stamp));
    assert_true(holds(NULL, *state, &fact));
    for (size_t i = 0; i < sizeof(Stamp); i++) {
        Fact other = fact;

        ((guint8 *)&other.stamp)[i] ^= 1;
        assert_false(holds(NULL, *state, &other));
    }
}

static void what_cannot_be_examined_does_not_hold(void **state)
{
    g_autoptr(Policy) policy = policy_around(*state);
    g_autofree char *too_long = g_strdup_printf("%s%0300d", (char *)*state, 0);
    Fact listing = {.kind = FACT_LISTING, .compare = COMPARE_ALWAYS};

    assert_false(holds(policy, too_long, &(Fact){.kind = FACT_ABSENT}));
    assert_true(stamp_read(AT_FDCWD, *state, 0, &listing.stamp));
    assert_false(holds(policy, *state, &listing));
}

static bool loads(const char *path)
{
    g_autoptr(CheckRecord) record = check_record_load(path);

    return !record->doubt;
}

static CheckRecord *record_of(GVariant *facts, size_t output)
{
    CheckRecord *record = check_record_new();

    record->context = g_strsplit("one two", " ", -1);
    record->facts = facts;
    record->transcript = g_bytes_new_take(g_malloc0(output), output);
    return record;
}

static GVariant *some_facts(void)
{
    return facts_of("/some/file", &(Fact){.kind = FACT_ABSENT});
}

static void facts_that_point_beyond_their_text_are_refused(void **state)
{
    g_autoptr(GVariant) whole = some_facts();
    g_autoptr(GVariant) rows = g_variant_get_child_value(whole, 0);
    g_autoptr(CheckRecord) record =
        record_of(g_variant_ref_sink(g_variant_new("(@at^ay)", rows, "")), 0);

    assert_true(check_record_save(record, *state, NULL));
    assert_false(loads(*state));
}

static void a_record_past_the_limit_is_not_stored(void **state)
{
    g_autoptr(CheckRecord) record =
        record_of(some_facts(), (size_t)CHECK_RECORD_MAX_MIB * 1024 * 1024);

    assert_false(check_record_save(record, *state, NULL));
}

static void a_verification_in_the_future_does_not_count(void **state)
{
    g_autoptr(CheckRecord) record = record_of(some_facts(), 0);

    record->verified_at = stamp_now() + 3600 * NS_PER_SECOND;
    assert_true(check_record_save(record, *state, NULL));
    g_autoptr(CheckRecord) loaded = check_record_load(*state);
    assert_int_equal(loaded->verified_at, 0);
}

static void damage_to_any_byte_of_a_record_is_noticed(void **state)
{
    g_autoptr(CheckRecord) record = record_of(some_facts(), 0);

    assert_true(check_record_save(record, *state, NULL));
    assert_true(loads(*state));

    g_auto(Fd) fd = open(*state, O_RDWR | O_CLOEXEC);
    g_autoptr(GBytes) whole = NULL;
    assert_int_equal(file_read(fd, 4096, &whole), 0);
    gsize size;
    const guint8 *bytes = g_bytes_get_data(whole, &size);
    for (off_t at = 0; at < (off_t)size; at++) {
        assert_int_equal(pwrite(fd, &(guint8){bytes[at] ^ 1}, 1, at), 1);
        assert_false(loads(*state));
        assert_int_equal(pwrite(fd, &bytes[at], 1, at), 1);
    }
}

static void a_trial_masks_times_and_paths_but_not_findings(void **state)
{
    static const char *const cases[][2] = {
        {"/links/app/a.c and /app/b.c", "<workspace>/a.c and <workspace>/b.c"},
        {"3 passed in 0.12s", "3 passed in <time>"},
        {"took 15 ms, real 1m2.5s", "took <time>, real <time>"},
        {"[12:03:59] wrote /tmp/cc1x.o: ok", "[<time>] wrote <temporary>: ok"},
        {"a.c:12:34: 2 errors in 3 sources \xff", "a.c:12:34: 2 errors in 3 sources \xff"},
    };

    (void)state;
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        g_autoptr(GString) output = g_string_new(cases[i][0]);
        g_auto(GStrv) lines = trial_normalize(output, "/links/app", "/app");

        assert_string_equal(lines[0], cases[i][1]);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(content_is_compared_until_the_stamp_can_be_trusted),
        cmocka_unit_test(only_known_filesystems_are_reliable),
        cmocka_unit_test(a_fresh_stamp_is_waited_out),
        cmocka_unit_test(a_result_cut_short_is_refused),
        cmocka_unit_test(a_failure_that_tells_of_a_race_is_not_trusted),
        cmocka_unit_test(what_cannot_be_followed_is_not_trusted),
        cmocka_unit_test(a_directory_must_look_the_same_each_time),
        cmocka_unit_test(a_directory_that_denied_something_counts_whole),
        cmocka_unit_test(a_fresh_file_is_waited_for_and_hashed),
        cmocka_unit_test(a_file_with_unreliable_times_is_always_hashed),
        cmocka_unit_test(too_many_paths_are_not_trusted),
        cmocka_unit_test(every_byte_of_a_stamp_counts),
        cmocka_unit_test(what_cannot_be_examined_does_not_hold),
        cmocka_unit_test(facts_that_point_beyond_their_text_are_refused),
        cmocka_unit_test(a_record_past_the_limit_is_not_stored),
        cmocka_unit_test(a_verification_in_the_future_does_not_count),
        cmocka_unit_test(damage_to_any_byte_of_a_record_is_noticed),
        cmocka_unit_test(a_trial_masks_times_and_paths_but_not_findings),
    };

    return cmocka_run_group_tests(tests, make_file, remove_file);
}
