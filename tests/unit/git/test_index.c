/* Hand-made indexes: those that git could have written pass, and the others do not. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "policy/git/format/index.h"

#define FILE_MODE 0100644
#define DIR_MODE 040000
#define SUBMODULE_MODE 0160000
#define FIRST_ENTRY 12

static void add_number(GString *bytes, size_t number)
{
    guint32 big = GUINT32_TO_BE((guint32)number);

    g_string_append_len(bytes, (const char *)&big, sizeof big);
}

static void add_filler(GString *bytes, char filler, size_t count)
{
    while (count-- > 0)
        g_string_append_c(bytes, filler);
}

static GString *begin(unsigned version, unsigned count)
{
    GString *index = g_string_new("DIRC");

    add_number(index, version);
    add_number(index, count);
    return index;
}

/* `drop` is negative before version 4. */
static void add_entry(GString *index, GitHash hash, unsigned mode, size_t length, int drop,
                      const char *text)
{
    size_t start = index->len;

    add_filler(index, 0, 24);
    add_number(index, mode);
    add_filler(index, 1, 12 + hash);
    g_string_append_c(index, (char)(length >> 8));
    g_string_append_c(index, (char)length);
    if (drop >= 0)
        g_string_append_c(index, (char)drop);
    g_string_append(index, text);
    add_filler(index, 0, drop >= 0 ? 1 : 8 - (index->len - start) % 8);
}

static void add_extension(GString *index, const char *name, size_t size)
{
    g_string_append(index, name);
    add_number(index, size);
}

/* Frees the index. */
static bool passes(GString *index, GitHash hash, bool shared)
{
    g_autoptr(GString) why = g_string_new(NULL);

    add_filler(index, 0, hash);
    g_autoptr(GBytes) content = g_string_free_to_bytes(index);
    return git_index_allow(&(GitIndex){.content = content, hash, shared}, why);
}

static GString *with_path(unsigned version, GitHash hash, unsigned mode, const char *path)
{
    GString *index = begin(version, 1);

    add_entry(index, hash, mode, MIN(strlen(path), 0xfff), version == 4 ? 0 : -1, path);
    return index;
}

static void judges_paths(void **state G_GNUC_UNUSED)
{
    static const struct {
        const char *path;
        unsigned mode;
        bool safe;
    } cases[] = {
        {"a", FILE_MODE, true},          {".gitignore", FILE_MODE, true},
        {"..a/.../b.", FILE_MODE, true}, {"a/b/", DIR_MODE, true},
        {"", FILE_MODE, false},          {"/a", FILE_MODE, false},
        {"a//b", FILE_MODE, false},      {"a/", FILE_MODE, false},
        {"./a", FILE_MODE, false},       {"a/..", FILE_MODE, false},
        {"../a", FILE_MODE, false},      {"a/.GiT/b", FILE_MODE, false},
        {".git", FILE_MODE, false},      {"../", DIR_MODE, false},
        {"/", DIR_MODE, false},          {"a", DIR_MODE, false},
    };

    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++)
        for (unsigned kind = 0; kind < 6; kind++) {
            GitHash hash = kind % 2 ? GIT_HASH_SHA256 : GIT_HASH_SHA1;
            GString *index = with_path(2 + kind / 2, hash, cases[i].mode, cases[i].path);

            if (passes(index, hash, false) != cases[i].safe)
                fail_msg("'%s' in version %u, hash %d", cases[i].path, 2 + kind / 2, hash);
        }
}

static void checks_lengths(void **state G_GNUC_UNUSED)
{
    g_autofree char *long_name = g_strnfill(5000, 'a');
    g_autoptr(GString) whole = with_path(2, GIT_HASH_SHA1, FILE_MODE, "name");

    assert_true(passes(with_path(2, GIT_HASH_SHA1, FILE_MODE, long_name), GIT_HASH_SHA1, false));
    for (size_t length = 0; length < 8; length++) {
        GString *index = begin(2, 1);

        add_entry(index, GIT_HASH_SHA1, FILE_MODE, length, -1, "..ab");
        assert_int_equal(passes(index, GIT_HASH_SHA1, false), length == 4);
    }
    for (gssize size = 0; size < (gssize)whole->len; size++)
        assert_false(passes(g_string_new_len(whole->str, size), GIT_HASH_SHA1, false));
}

/* Version 4: "a/.x", then an entry that shares its start, perhaps in a block of its own. */
static bool second_passes(size_t length, int drop, const char *text, int block_shift)
{
    GString *index = begin(4, 2);

    add_entry(index, GIT_HASH_SHA1, FILE_MODE, 4, 0, "a/.x");
    size_t second = index->len;
    add_entry(index, GIT_HASH_SHA1, FILE_MODE, length, drop, text);
    if (block_shift >= 0) {
        const size_t table[] = {1, FIRST_ENTRY, 1, second + (size_t)block_shift, 1};

        add_extension(index, "IEOT", 4 * G_N_ELEMENTS(table));
        for (size_t i = 0; i < G_N_ELEMENTS(table); i++)
            add_number(index, table[i]);
    }
    return passes(index, GIT_HASH_SHA1, false);
}

static void follows_shared_prefixes_and_blocks(void **state G_GNUC_UNUSED)
{
    assert_true(second_passes(4, 1, "y", -1));
    assert_false(second_passes(6, 1, "git", -1));
    assert_false(second_passes(1, 5, "b", -1));
    assert_true(second_passes(5, 3, "/etc", -1));
    assert_false(second_passes(5, 3, "/etc", 0));
    assert_true(second_passes(1, 4, "b", 0));
    assert_false(second_passes(1, 4, "b", 1));
}

static void finds_an_end_marker_anywhere(void **state G_GNUC_UNUSED)
{
    for (unsigned kind = 0; kind < 4; kind++) {
        GString *index = with_path(2, GIT_HASH_SHA1, FILE_MODE, "a");
        size_t end = index->len;

        if (kind / 2)
            add_extension(index, "WRAP", 32);
        add_extension(index, "EOIE", 24);
        add_number(index, end - kind % 2);
        add_filler(index, 1, GIT_HASH_SHA1);
        assert_int_equal(passes(index, GIT_HASH_SHA1, false), kind % 2 == 0);
    }
}

static bool link_passes(const char *path, unsigned mode, char id, bool shared)
{
    GString *index = with_path(2, GIT_HASH_SHA1, mode, path);

    add_extension(index, "link", GIT_HASH_SHA1);
    add_filler(index, id, GIT_HASH_SHA1);
    return passes(index, GIT_HASH_SHA1, shared);
}

static void wants_a_base_for_nameless_entries(void **state G_GNUC_UNUSED)
{
    assert_true(link_passes("", FILE_MODE, 1, false));
    assert_false(link_passes("", FILE_MODE, 0, false));
    assert_false(link_passes("", FILE_MODE, 1, true));
    assert_false(link_passes("", DIR_MODE, 1, false));
    assert_false(link_passes("a/", DIR_MODE, 1, true));
}

static void judges_resolved_conflicts(void **state G_GNUC_UNUSED)
{
    static const char *const paths[] = {"ab/c", "../c"};
    static const char modes[] = "\0000\000100644\0000";

    for (size_t i = 0; i < G_N_ELEMENTS(paths); i++) {
        GString *index = begin(2, 0);

        add_extension(index, "REUC", strlen(paths[i]) + sizeof modes + GIT_HASH_SHA1);
        g_string_append(index, paths[i]);
        g_string_append_len(index, modes, sizeof modes);
        add_filler(index, 1, GIT_HASH_SHA1);
        assert_int_equal(passes(index, GIT_HASH_SHA1, false), i == 0);
    }
}

/* Frees the index. */
static bool avoids(GString *index, bool shared)
{
    static const char *const dirs[] = {"other", "a/out", NULL};
    g_autoptr(GString) why = g_string_new(NULL);

    add_filler(index, 0, GIT_HASH_SHA1);
    g_autoptr(GBytes) content = g_string_free_to_bytes(index);
    GitIndex terms = {.content = content, GIT_HASH_SHA1, shared};
    assert_true(git_index_allow(&terms, why));
    terms.avoided = dirs;
    return git_index_allow(&terms, why);
}

static void finds_what_may_become_a_submodule(void **state G_GNUC_UNUSED)
{
    static const struct {
        const char *path;
        unsigned mode;
        bool shared, avoids;
    } cases[] = {
        {"a", SUBMODULE_MODE, false, true},      {"a/outer", SUBMODULE_MODE, false, true},
        {"a/out", SUBMODULE_MODE, false, false}, {"A/Out/r", SUBMODULE_MODE | 0644, false, false},
        {"a/out/r", FILE_MODE, false, true},     {"a/out/r", FILE_MODE, true, false},
        {"a/o/", DIR_MODE, false, true},         {"a/", DIR_MODE, false, false},
        {"a/out/r/", DIR_MODE, false, false},
    };
    static const char resolved[] = "a/out/r\0000\000160000\0000";

    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++)
        if (avoids(with_path(2, GIT_HASH_SHA1, cases[i].mode, cases[i].path), cases[i].shared) !=
            cases[i].avoids)
            fail_msg("'%s' with mode %o", cases[i].path, cases[i].mode);

    GString *index = begin(2, 0);
    add_extension(index, "REUC", sizeof resolved + GIT_HASH_SHA1);
    g_string_append_len(index, resolved, sizeof resolved);
    add_filler(index, 1, GIT_HASH_SHA1);
    assert_false(avoids(index, false));
}

static void reads_the_hash_from_the_config(void **state G_GNUC_UNUSED)
{
    static const struct {
        const char *text;
        GitHash hash;
    } cases[] = {
        {"", GIT_HASH_SHA1},
        {"[core]repositoryFormatVersion=1\n[extensions]objectFormat=sha256", GIT_HASH_SHA256},
        {"[extensions]objectFormat=sha256\nobjectFormat=sha1", GIT_HASH_SHA1},
        {"[extensions]objectFormat=sha256", GIT_HASH_UNKNOWN},
        {"[\n[extensions]objectFormat=sha256", GIT_HASH_UNKNOWN},
    };

    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        g_autoptr(GBytes) content = g_bytes_new_static(cases[i].text, strlen(cases[i].text));

        assert_int_equal(git_hash_of_config(content), cases[i].hash);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(judges_paths),
        cmocka_unit_test(checks_lengths),
        cmocka_unit_test(follows_shared_prefixes_and_blocks),
        cmocka_unit_test(finds_an_end_marker_anywhere),
        cmocka_unit_test(wants_a_base_for_nameless_entries),
        cmocka_unit_test(judges_resolved_conflicts),
        cmocka_unit_test(finds_what_may_become_a_submodule),
        cmocka_unit_test(reads_the_hash_from_the_config),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
