/* What `wsfs rm` has to know of a workspace's history before that goes. */
#include <fcntl.h>
#include <string.h>

#include "fs/history/space.h"
#include "launcher/sandbox/process.h"
#include "launcher/store/worktree.h"
#include "launcher/worker/history/disk.h"
#include "launcher/worker/history/jobs.h"
#include "launcher/worker/history/load.h"
#include "launcher/worker/history/revert.h"
#include "policy/base/file.h"
#include "policy/base/open.h"
#include "policy/base/stamp.h"
#include "policy/base/text.h"
#include "policy/git/disk.h"
#include "policy/git/format/hash.h"

#define PIECE ((guint64)64 * 1024)
#define COMMITS_FILE "dropped-commits.txt"

typedef void (*Visit)(const LogRecord *record, void *data);

static void visit_records(const Timeline *timeline, Visit visit, void *data)
{
    for (guint i = 0; i < timeline->runs->len; i++) {
        g_auto(Records) records;

        for (records_open(&records, timeline, timeline->runs->pdata[i]); records.record;
             records_next(&records))
            visit(records.record, data);
    }
}

/* The files that runs have left as they are now. */

static void note_result(const LogRecord *record, void *results)
{
    const LogVersion *left = &record->version;

    if (record->kind == LOG_RESULT)
        g_hash_table_insert(results, g_memdup2(&left->inode, sizeof left->inode),
                            g_memdup2(&left->mtime, sizeof left->mtime));
}

int made_by_runs_work(const Work *work, GError **error)
{
    process_require_confined();

    const GPtrArray *paths = work->data;
    g_autoptr(Timeline) timeline = load_timeline(work->workspace, 0, error);
    g_autoptr(GHashTable) results =
        g_hash_table_new_full(g_int64_hash, g_int64_equal, g_free, g_free);
    g_auto(GStrv) native = plan_native_paths(work->plan);
    g_autoptr(GString) words = g_string_new(NULL);

    if (!timeline)
        return -1;
    visit_records(timeline, note_result, results);
    for (guint i = 0; i < paths->len; i++) {
        const char *path = paths->pdata[i];
        g_autofree char *whole = g_build_filename(work->workspace->project, path, NULL);
        struct stat st;
        bool exists = lstat(whole, &st) == 0;
        const gint64 *mtime = exists ? g_hash_table_lookup(results, &(guint64){st.st_ino}) : NULL;

        if (names_cover(native, whole) || (mtime && *mtime == stamp_of(&st).mtime))
            g_string_append_len(words, path, (gssize)strlen(path) + 1);
    }
    work_return(work, words->str, words->len);
    return 0;
}

/* The user's work that only the history has. */

typedef struct {
    char *path;
    LogVersion version; /* owns the name of its content's file */
} Original;

typedef struct {
    const Timeline *timeline;
    GArray *originals;   /* of Original */
    GHashTable *reached; /* the ids that runs have given to refs */
    GString *left;       /* lines with those that runs have taken from branches, and no run made */
} Salvage;

static void clear_original(void *data)
{
    Original *original = data;

    g_free(original->path);
    g_free((char *)original->version.content.file);
}

static bool is_users_version(const Workspace *workspace, const LogRecord *record)
{
    const LogContent *content = &record->version.content;
    const char *inside = path_below(record->path, workspace->project);

    if (!(record->flags & LOG_ORIGINAL) || record->flags & (LOG_REBUILT | LOG_GIT))
        return false;
    if (content->place != CONTENT_STORED || content->skipped > 0 || record->version.size == 0)
        return false;
    return *record->path == '/' && !(inside && worktree_is_remade(workspace, inside));
}

static void note_loss(const LogRecord *record, void *data)
{
    Salvage *salvage = data;

    if (record->at.time < stamp_now() - SPACE_KEEP_SECONDS * NS_PER_SECOND)
        return;
    if (record->kind == LOG_REF && !strchr(record->name, ' ')) {
        if (*record->old && !record->old[strspn(record->old, "0123456789abcdef")] &&
            !g_hash_table_contains(salvage->reached, record->old))
            g_string_append_printf(salvage->left, "%s\n", record->old);
        g_hash_table_add(salvage->reached, g_strdup(record->new));
    } else if (record->kind != LOG_RESULT &&
               is_users_version(salvage->timeline->workspace, record)) {
        Original original = {g_strdup(record->path), record->version};

        original.version.content.file = g_strdup(record->version.content.file);
        g_array_append_val(salvage->originals, original);
    }
}

/* Negative if the version has been freed since. */
static Fd open_original(const Timeline *timeline, const Original *original)
{
    const Disk disk = {timeline->dir, timeline->history, NULL, NULL};
    Fd fd = -1;

    return disk_open_stored(&disk, &original->version, &fd) ?: fd;
}

static void append_blob_id(GString *lines, int fd, const LogVersion *version, GitHash hash)
{
    g_autoptr(GChecksum) sum = git_checksum_new(hash);
    g_autofree char *header = g_strdup_printf("blob %" G_GUINT64_FORMAT, version->size);
    g_autofree char *data = g_malloc(PIECE);

    g_checksum_update(sum, (const guchar *)header, (gssize)strlen(header) + 1);
    for (guint64 done = 0; done < version->size; done += PIECE) {
        int length = file_read_at(fd, data, MIN(version->size - done, PIECE),
                                  (off_t)(version->content.offset + done));

        g_checksum_update(sum, (const guchar *)data, MAX(length, 0));
    }
    g_string_append_printf(lines, "%s\n", g_checksum_get_string(sum));
}

static char *ask_git(const HostGit *git, const char *const *arguments, const GString *lines)
{
    g_autoptr(GBytes) input = g_bytes_new_static(lines->str, lines->len), output = NULL;

    if (lines->len == 0 || host_git_run(git, arguments, input, &output, NULL) != 0)
        return NULL;
    return g_strndup(g_bytes_get_data(output, NULL), g_bytes_get_size(output));
}

/* A line for each original, which is "blob" if the repository has it; or NULL. */
static GStrv look_up_in_git(const Salvage *salvage, const HostGit *git)
{
    GitHash hash = git_hash_of_repository(salvage->timeline->git->common_dir);
    g_autoptr(GString) ids = g_string_new(NULL);

    for (guint i = 0; i < salvage->originals->len; i++) {
        const Original *original = &g_array_index(salvage->originals, Original, i);
        g_auto(Fd) fd = open_original(salvage->timeline, original);

        append_blob_id(ids, fd, &original->version, hash);
    }

    g_autofree char *types =
        ask_git(git, GIT_ARGUMENTS("cat-file", "--batch-check=%(objecttype)"), ids);
    return types ? g_strsplit(types, "\n", -1) : NULL;
}

/* Earlier versions of a path come first, and later ones get a number. */
static int write_original(int top, const char *name, int from, const LogVersion *version)
{
    g_autofree char *parent = g_path_get_dirname(name), *base = g_path_get_basename(name);
    g_auto(Fd) dir = open_made_dir(top, parent, 0700);
    g_auto(Fd) file = dir < 0 ? dir : open_beneath(dir, base, O_WRONLY | O_CREAT | O_EXCL, 0600);

    for (unsigned number = 2; file == -EEXIST; number++) {
        g_autofree char *other = g_strdup_printf("%.200s~%u", base, number);

        file = open_beneath(dir, other, O_WRONLY | O_CREAT | O_EXCL, 0600);
    }
    return file < 0
               ? file
               : file_copy(from, (off_t)version->content.offset, file, 0, (off_t)version->size);
}

static bool write_originals(const Salvage *salvage, const HostGit *git, int top, GError **error)
{
    g_auto(GStrv) types = git ? look_up_in_git(salvage, git) : NULL;
    guint known = types ? g_strv_length(types) : 0;

    for (guint i = 0; i < salvage->originals->len; i++) {
        const Original *original = &g_array_index(salvage->originals, Original, i);
        const char *inside = path_below(original->path, salvage->timeline->workspace->project);
        const char *name = inside ?: original->path + 1;

        if (i < known && g_str_equal(types[i], "blob"))
            continue;

        g_auto(Fd) fd = open_original(salvage->timeline, original);
        int result = fd < 0 ? 0 : write_original(top, name, fd, &original->version);
        /* A file has been where a directory was at another time. */
        if (result == -ENOTDIR)
            result = write_original(top, strrchr(original->path, '/') + 1, fd, &original->version);
        if ((errno = -result))
            return text_fail_errno(error, "keep the saved version of %s", original->path);
    }
    return true;
}

/* Git keeps such commits for two weeks more, but nothing would tell their ids. */
static bool write_commits(const Salvage *salvage, const HostGit *git, int top, GError **error)
{
    g_autofree char *lines =
        ask_git(git,
                GIT_ARGUMENTS("log", "--format=%H %s", "--ignore-missing", "--stdin", "--not",
                              "--branches", "--tags", "--remotes"),
                salvage->left);

    if (!lines || !*lines)
        return true;

    g_auto(Fd) file = open_beneath(top, COMMITS_FILE, O_WRONLY | O_CREAT | O_APPEND, 0600);
    return (file >= 0 && file_send(file, lines, strlen(lines)) >= 0) ||
           text_fail_errno(error, "write " COMMITS_FILE);
}

int salvage_work(const Work *work, GError **error)
{
    process_require_confined();

    g_autoptr(Timeline) timeline = load_timeline(work->workspace, 0, error);
    g_autoptr(GArray) originals = g_array_new(FALSE, FALSE, sizeof(Original));
    g_autoptr(GHashTable) reached = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    g_autoptr(GString) left = g_string_new(NULL);
    Salvage salvage = {timeline, originals, reached, left};

    if (!timeline)
        return -1;
    g_array_set_clear_func(originals, clear_original);
    visit_records(timeline, note_loss, &salvage);
    if (originals->len == 0 && left->len == 0)
        return 0;

    g_autoptr(HostGit) git = timeline->git ? host_git_new(timeline->git->top, NULL) : NULL;
    g_auto(Fd) top = open(work->also_writes, O_PATH | O_DIRECTORY | O_CLOEXEC);
    if (!write_originals(&salvage, git, top, error))
        return -1;
    return !git || write_commits(&salvage, git, top, error) ? 0 : -1;
}
