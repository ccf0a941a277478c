/* The config reader against git's own, and the reader of small files. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#include <glib/gstdio.h>
#include <string.h>
#include <sys/stat.h>

#include "policy/git/disk.h"
#include "policy/git/format/config.h"

/* A string literal that may hold a NUL. */
#define PIECE(text)                                                                                \
    {                                                                                              \
        text, sizeof(text) - 1                                                                     \
    }

typedef struct {
    const char *text;
    size_t size;
} Piece;

static const Piece lines[] = {
    PIECE("[core]\n"),
    PIECE("[Remote \"Or.igin\"]"),
    PIECE("[a.B]\r\n"),
    PIECE("[a \t\"q\\\"\\x\"] "),
    PIECE("\tKey = value\n"),
    PIECE("flag\n"),
    PIECE("k-2=\" a;b \"c # d\n"),
    PIECE("k = a \\\n  b\\t\\n\n"),
    PIECE("k =\n"),
    PIECE("; note \\\n"),
};

static const Piece noise[] = {
    PIECE("["),  PIECE("]"),    PIECE("\""), PIECE("\\"),   PIECE("\\\n"), PIECE("\n"),
    PIECE("\r"), PIECE("\r\n"), PIECE(" "),  PIECE("\t"),   PIECE("\v"),   PIECE("\f"),
    PIECE("#"),  PIECE(";"),    PIECE("="),  PIECE("."),    PIECE("-"),    PIECE("x"),
    PIECE("7"),  PIECE("\"\""), PIECE("\0"), PIECE("\xff"), PIECE("\\b"),  PIECE("\xef\xbb\xbf"),
};

static unsigned number_from(const char *variable)
{
    const char *text = g_getenv(variable);

    return text ? (unsigned)g_ascii_strtoull(text, NULL, 10) : 1;
}

static GBytes *random_config(GRand *random)
{
    GString *text = g_string_new("[first]\n");

    for (int n = g_rand_int_range(random, 1, 7); n > 0; n--) {
        const Piece *line = &lines[g_rand_int_range(random, 0, G_N_ELEMENTS(lines))];
        g_string_append_len(text, line->text, (gssize)line->size);
    }
    for (int n = g_rand_int_range(random, 0, 4); n > 0; n--) {
        const Piece *piece = &noise[g_rand_int_range(random, 0, G_N_ELEMENTS(noise))];
        int at = g_rand_int_range(random, 0, (int)text->len + 1);
        g_string_insert_len(text, at, piece->text, (gssize)piece->size);
    }
    if (g_rand_int_range(random, 0, 4) == 0)
        g_string_truncate(text, text->len - 1);
    return g_string_free_to_bytes(text);
}

/* Git before 2.45 makes spaces of blanks in a value, so they count as the same. */
static char *comparable(char *listing)
{
    return g_strdelimit(listing, "\t\r", ' ');
}

static char *our_listing(const GitConfig *config)
{
    GString *text = g_string_new(NULL);

    for (unsigned i = 0; i < config->settings->len; i++) {
        const GitSetting *setting = git_config_at(config, i);

        g_string_append_printf(text, "%s%s%s|", setting->key, setting->value ? "\n" : "",
                               setting->value ? setting->value : "");
    }
    return comparable(g_string_free(text, FALSE));
}

/* NULL when git refuses the file. */
static char *gits_listing(const char *dir, GBytes *content)
{
    const char *argv[] = {"sh", "-c", "git config --file in --no-includes --list -z >out", NULL};
    g_autofree char *in = g_build_filename(dir, "in", NULL);
    g_autofree char *out = g_build_filename(dir, "out", NULL);
    char *listing = NULL;
    size_t size = 0;
    int status = -1;

    assert_true(g_file_set_contents_full(in, g_bytes_get_data(content, NULL),
                                         (gssize)g_bytes_get_size(content), 0, 0600, NULL));
    assert_true(g_spawn_sync(dir, (char **)argv, NULL,
                             G_SPAWN_SEARCH_PATH | G_SPAWN_STDERR_TO_DEV_NULL, NULL, NULL, NULL,
                             NULL, &status, NULL));
    if (status == 0)
        assert_true(g_file_get_contents(out, &listing, &size, NULL));
    for (size_t i = 0; i < size; i++)
        if (listing[i] == '\0')
            listing[i] = '|';
    g_remove(in);
    g_remove(out);
    return listing ? comparable(listing) : NULL;
}

/* Git takes a NUL, a key before any section and a section without a name; we are not sure. */
static bool is_doubtful(GBytes *content, const char *listing)
{
    return memchr(g_bytes_get_data(content, NULL), '\0', g_bytes_get_size(content)) ||
           !g_regex_match_simple("^[^|\\n]*\\.", listing, G_REGEX_RAW, 0) ||
           g_regex_match_simple("\\[[ \\t\\r]+\"", g_bytes_get_data(content, NULL), G_REGEX_RAW, 0);
}

static void reads_as_git_does(void **state G_GNUC_UNUSED)
{
    g_autoptr(GRand) random = g_rand_new_with_seed(number_from("WSFS_TEST_SEED"));
    g_autofree char *dir = g_dir_make_tmp("wsfs-config-XXXXXX", NULL);
    unsigned rounds = 1000 * number_from("WSFS_TEST_ROUNDS");
    unsigned valid = 0;

    for (unsigned round = 0; round < rounds; round++) {
        g_autoptr(GBytes) content = random_config(random);
        g_autoptr(GitConfig) config = git_config_parse(content);
        g_autofree char *ours = config->valid ? our_listing(config) : NULL;
        g_autofree char *theirs = gits_listing(dir, content);
        g_autofree char *shown = g_strescape(g_bytes_get_data(content, NULL), NULL);

        valid += config->valid;
        if (g_strcmp0(ours, theirs) != 0 && (ours || !is_doubtful(content, theirs)))
            fail_msg("round %u: %s\nours: %s\ngit's: %s", round, shown, ours ? ours : "refused",
                     theirs ? theirs : "refused");
    }
    assert_in_range(valid, rounds / 4, rounds * 9 / 10);
    g_rmdir(dir);
}

static void reads_only_small_regular_files(void **state G_GNUC_UNUSED)
{
    g_autofree char *dir = g_dir_make_tmp("wsfs-file-XXXXXX", NULL);
    g_autofree char *file = g_build_filename(dir, "file", NULL);
    g_autofree char *link = g_build_filename(dir, "link", NULL);
    g_autofree char *fifo = g_build_filename(dir, "fifo", NULL);

    assert_true(g_file_set_contents(file, "12345", -1, NULL));
    assert_int_equal(symlink(file, link), 0);
    assert_int_equal(mkfifo(fifo, 0600), 0);

    g_autoptr(GBytes) content = git_file_read(file, 5);
    assert_int_equal(g_bytes_get_size(content), 5);
    assert_null(git_file_read(file, 4));
    assert_null(git_file_read(link, 5));
    assert_null(git_file_read(fifo, 5));
    g_remove(file);
    g_remove(link);
    g_remove(fifo);
    g_rmdir(dir);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(reads_as_git_does),
        cmocka_unit_test(reads_only_small_regular_files),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
