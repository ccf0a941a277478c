#include "launcher/task/merges.h"

#include <string.h>

#include "launcher/store/subtree.h"
#include "policy/base/path.h"

#define CANDIDATES "--max-count=100"
/* A larger file that is not committed would take too long to store. */
#define FILE_LIMIT ((off_t)4 * 1024 * 1024)

/* Lines of "COMMIT TREE": the latest commits of the targets that change what `revision` changes. */
static char *find_candidates(const HostGit *git, const char *const *targets, const char *revision)
{
    g_autofree char *own = g_strconcat("main-worktree/HEAD...", revision, NULL);
    g_autoptr(GPtrArray) paths =
        host_git_words(git, GIT_ARGUMENTS("diff", "-z", "--name-only", "--no-renames", own), NULL);
    g_autoptr(GString) lines = g_string_new(NULL);
    g_autoptr(GBytes) output = NULL;

    if (!paths || paths->len == 0)
        return NULL;
    g_string_printf(lines, "^%s\n--\n", revision);
    for (guint i = 0; i < paths->len; i++)
        g_string_append_printf(lines, ":(top,literal)%s\n", (const char *)paths->pdata[i]);

    g_autoptr(GBytes) input = g_bytes_new_static(lines->str, lines->len);
    g_auto(GStrv) arguments = program_join(
        GIT_ARGUMENTS("log", "--format=%H %T", CANDIDATES, "--ignore-missing", "--stdin"), targets);
    return host_git_run(git, (const char *const *)arguments, input, &output, NULL) == 0
               ? g_strdup(g_bytes_get_data(output, NULL))
               : NULL;
}

bool merges_contain(const HostGit *git, const char *const *targets, const char *revision)
{
    g_auto(GStrv) arguments = program_join(
        GIT_ARGUMENTS("rev-list", "-1", revision, "--ignore-missing", "--not"), targets);
    g_autofree char *lacking = host_git_text(git, (const char *const *)arguments, NULL);

    if (!lacking || !*lacking)
        return lacking != NULL;

    /* The work is in a commit if merging it into that commit changes nothing. */
    g_autofree char *candidates = find_candidates(git, targets, revision);
    g_auto(GStrv) ids = g_strsplit_set(candidates ?: "", " \n", -1);
    for (char **id = ids; id[0] && id[1]; id += 2) {
        g_autofree char *tree =
            host_git_text(git, GIT_ARGUMENTS("merge-tree", "--write-tree", id[0], revision), NULL);

        if (g_strcmp0(tree, id[1]) == 0)
            return true;
    }
    return false;
}

static void take_snapshot(void *data, void *scratch)
{
    MergeSide *side = data;

    for (guint i = side->uncommitted->len; i-- > 0;) {
        g_autofree char *path =
            g_build_filename(side->layout->top, side->uncommitted->pdata[i], NULL);
        struct stat st;

        if (lstat(path, &st) == 0 && st.st_size > FILE_LIMIT)
            g_ptr_array_remove_index(side->uncommitted, i);
    }
    side->snapshot =
        store_intern(worktree_snapshot(side->git, side->layout, side->uncommitted, scratch, NULL));
}

/* Merges one with each later one of its repository, in one process. */
static void merge_with_later(void *data, void *all)
{
    const MergeSide *one = data;
    const GPtrArray *sides = all;
    g_autoptr(GPtrArray) names = g_ptr_array_new();
    g_autoptr(GString) pairs = g_string_new(NULL);
    g_autoptr(GBytes) output = NULL;
    size_t size;

    for (guint i = sides->len - 1; one->snapshot && sides->pdata[i] != one; i--) {
        const MergeSide *other = sides->pdata[i];

        if (other->snapshot && g_str_equal(other->layout->common_dir, one->layout->common_dir)) {
            g_string_append_printf(pairs, "%s %s\n", one->snapshot, other->snapshot);
            g_ptr_array_add(names, (char *)other->name);
        }
    }

    g_autoptr(GBytes) input = g_bytes_new_static(pairs->str, pairs->len);
    if (names->len == 0 ||
        host_git_run(one->git,
                     GIT_ARGUMENTS("merge-tree", "--stdin", "--name-only", "--no-messages",
                                   "--allow-unrelated-histories"),
                     input, &output, NULL) != 0)
        return;

    /* Each answer is words up to an empty one, and its first is "0" for a conflict. */
    const char *word = g_bytes_get_data(output, &size), *end = word + size;
    for (guint i = 0; i < names->len && word < end; i++, word++) {
        if (*word == '0')
            g_ptr_array_insert(one->conflicts, 0, names->pdata[i]);
        while (word < end && *word)
            word += strlen(word) + 1;
    }
}

void merges_find_conflicts(GPtrArray *sides)
{
    g_autofree char *made = sides->len > 1 ? g_dir_make_tmp("wsfs-merges-XXXXXX", NULL) : NULL;

    if (!made)
        return;

    g_autofree char *scratch = path_resolve("/", made);
    program_for_each(sides, take_snapshot, scratch);
    program_for_each(sides, merge_with_later, sides);
    subtree_remove(scratch, NULL);

    /* So far only the earlier of two knows. */
    for (guint later = sides->len; later-- > 0;) {
        const MergeSide *side = sides->pdata[later];

        for (guint i = later; i-- > 0;) {
            const MergeSide *earlier = sides->pdata[i];

            if (g_ptr_array_find(earlier->conflicts, side->name, NULL))
                g_ptr_array_insert(side->conflicts, 0, (char *)earlier->name);
        }
    }
}
