#include "launcher/task/merges.h"

#include <string.h>

#include "launcher/store/paths.h"
#include "launcher/store/subtree.h"
#include "policy/base/file.h"
#include "policy/base/path.h"
#include "policy/git/layout.h"

#define CANDIDATES "--max-count=100"
/* A larger file that is not committed would take too long to store. */
#define FILE_LIMIT ((off_t)4 * 1024 * 1024)
#define THREADS 8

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

typedef struct {
    MergeSide *side;
    const char *scratch; /* an object directory that borrows the repository's */
    char *commit;        /* with all its work; NULL if that cannot be told */
} Snapshot;

static GBytes *list_storable(const MergeSide *side)
{
    GString *paths = g_string_new(NULL);

    for (guint i = 0; i < side->uncommitted->len; i++) {
        const char *path = side->uncommitted->pdata[i];
        g_autofree char *whole = g_build_filename(side->git->program.dir, path, NULL);
        struct stat st;

        if (lstat(whole, &st) < 0 || (!S_ISDIR(st.st_mode) && st.st_size <= FILE_LIMIT))
            g_string_append_len(paths, path, (gssize)strlen(path) + 1);
    }
    return g_string_free_to_bytes(paths);
}

static char *commit_all(const MergeSide *side, const char *scratch)
{
    g_autofree char *original = g_build_filename(side->git_dir, "index", NULL);
    g_autofree char *index = g_strdup_printf("%s/%s.index", scratch, side->name);
    g_autoptr(GBytes) content = NULL, paths = list_storable(side);

    host_git_set_variable(side->git, "GIT_INDEX_FILE", index);
    if (file_read_path(original, 0, G_MAXINT32, &content) < 0 ||
        !g_file_set_contents_full(index, g_bytes_get_data(content, NULL),
                                  (gssize)g_bytes_get_size(content), 0, 0600, NULL) ||
        host_git_run(side->git,
                     GIT_ARGUMENTS("update-index", "--no-split-index", "--add", "--remove",
                                   "--replace", "-z", "--stdin"),
                     paths, NULL, NULL) != 0)
        return NULL;

    g_autofree char *tree = host_git_text(side->git, GIT_ARGUMENTS("write-tree"), NULL);
    return tree ? host_git_text(side->git,
                                GIT_ARGUMENTS("-c", "user.name=wsfs", "-c", "user.email=wsfs",
                                              "commit-tree", "-p", "HEAD", "-m", "", tree),
                                NULL)
                : NULL;
}

static void take_snapshot(void *data, G_GNUC_UNUSED void *unused)
{
    Snapshot *snapshot = data;
    const MergeSide *side = snapshot->side;
    g_autofree char *objects = g_strdup_printf("\"%s/objects\"", side->common_dir);

    host_git_set_variable(side->git, "GIT_OBJECT_DIRECTORY", snapshot->scratch);
    host_git_set_variable(side->git, "GIT_ALTERNATE_OBJECT_DIRECTORIES", objects);
    snapshot->commit = side->uncommitted->len > 0
                           ? commit_all(side, snapshot->scratch)
                           : host_git_text(side->git, GIT_ARGUMENTS("rev-parse", "HEAD"), NULL);
}

/* Merges one with each later one of its repository, in one process. */
static void merge_with_later(void *data, G_GNUC_UNUSED void *unused)
{
    const Snapshot *one = data;
    g_autoptr(GPtrArray) others = g_ptr_array_new();
    g_autoptr(GString) pairs = g_string_new(NULL);
    g_autoptr(GBytes) output = NULL;
    size_t size;

    for (const Snapshot *other = one + 1; one->commit && other->side; other++) {
        if (other->commit && other->side->common_dir == one->side->common_dir) {
            g_string_append_printf(pairs, "%s %s\n", one->commit, other->commit);
            g_ptr_array_add(others, other->side);
        }
    }

    g_autoptr(GBytes) input = g_bytes_new_static(pairs->str, pairs->len);
    if (others->len == 0 ||
        host_git_run(one->side->git,
                     GIT_ARGUMENTS("merge-tree", "--stdin", "--name-only", "--no-messages",
                                   "--allow-unrelated-histories"),
                     input, &output, NULL) != 0)
        return;

    /* Each answer is words up to an empty one, and its first is "0" for a conflict. */
    const char *word = g_bytes_get_data(output, &size), *end = word + size;
    for (guint i = 0; i < others->len && word < end; i++, word++) {
        if (*word == '0')
            g_ptr_array_add(one->side->conflicts, (char *)((MergeSide *)others->pdata[i])->name);
        while (word < end && *word)
            word += strlen(word) + 1;
    }
}

static void for_each_in_threads(GFunc function, Snapshot *snapshots)
{
    GThreadPool *threads = g_thread_pool_new(function, NULL, THREADS, FALSE, NULL);

    for (Snapshot *snapshot = snapshots; snapshot->side; snapshot++)
        g_thread_pool_push(threads, snapshot, NULL);
    g_thread_pool_free(threads, FALSE, TRUE);
}

void merges_find_conflicts(const GPtrArray *sides)
{
    g_autofree char *made = sides->len > 1 ? g_dir_make_tmp("wsfs-merges-XXXXXX", NULL) : NULL;

    if (!made)
        return;

    g_autofree char *scratch = path_resolve("/", made);
    g_autofree Snapshot *snapshots = g_new0(Snapshot, sides->len + 1);
    for (guint i = 0; i < sides->len; i++)
        snapshots[i] = (Snapshot){sides->pdata[i], .scratch = scratch};
    for_each_in_threads(take_snapshot, snapshots);
    for_each_in_threads(merge_with_later, snapshots);

    /* So far only the earlier of two knows. */
    for (guint later = sides->len; later-- > 0; g_free(snapshots[later].commit))
        for (guint i = later; i-- > 0;)
            if (g_ptr_array_find(snapshots[i].side->conflicts, snapshots[later].side->name, NULL))
                g_ptr_array_insert(snapshots[later].side->conflicts, 0,
                                   (char *)snapshots[i].side->name);
    subtree_remove(scratch, NULL);
}
