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
#define MOST_MOVES 16
#define COMMITS_FILE "dropped-commits.txt"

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
    records_visit(timeline, note_result, results);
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
    GHashTable *moved;   /* from each name that a rename has made to the one before it */
    GHashTable *reached; /* "REF ID" for each value that a run has given to a ref */
    GString *left;       /* lines with the other ids that runs have taken from refs */
} Salvage;

static void clear_original(void *data)
{
    Original *original = data;

    g_free(original->path);
    g_free((char *)original->version.content.file);
}

static bool is_remade(const Salvage *salvage, const char *path)
{
    const Workspace *workspace = salvage->timeline->workspace;
    const char *inside = path_below(path, workspace->project);

    return inside && worktree_is_remade(workspace, inside);
}

/* The path before the last rename of it or of a directory above it; or NULL. */
static char *path_before_move(const Salvage *salvage, const char *path)
{
    for (const char *end = strchr(path, '\0'); end;
         end = memrchr(path, '/', (size_t)(end - path))) {
        g_autofree char *head = g_strndup(path, (size_t)(end - path));
        const char *from = g_hash_table_lookup(salvage->moved, head);

        if (from)
            return g_strconcat(from, end, NULL);
    }
    return NULL;
}

/* The last name of the file's that is none of those which tools make again; or NULL. */
static char *users_name(const Salvage *salvage, const LogRecord *record)
{
    if (!(record->flags & LOG_REBUILT) && !is_remade(salvage, record->path))
        return g_strdup(record->path);

    char *name = path_before_move(salvage, record->path);
    for (unsigned moves = 0; name && moves < MOST_MOVES && is_remade(salvage, name); moves++) {
        g_autofree char *later = name;

        name = path_before_move(salvage, later);
    }
    return name;
}

static bool saves_original(const LogRecord *record)
{
    const LogContent *content = &record->version.content;

    if (record->kind == LOG_RESULT || !(record->flags & LOG_ORIGINAL) || record->flags & LOG_GIT)
        return false;
    return content->place == CONTENT_STORED && content->skipped == 0 && record->version.size > 0 &&
           *record->path == '/';
}

static void note_ref(Salvage *salvage, const LogRecord *record)
{
    g_autofree char *old = g_strjoin(" ", record->name, record->old, NULL);
    bool is_id = *record->old && !record->old[strspn(record->old, "0123456789abcdef")];

    if (is_id && !g_hash_table_contains(salvage->reached, old))
        g_string_append_printf(salvage->left, "%s\n", record->old);
    g_hash_table_add(salvage->reached, g_strjoin(" ", record->name, record->new, NULL));
}

static void note_loss(const LogRecord *record, void *data)
{
    Salvage *salvage = data;
    bool is_recent = record->at.time >= stamp_now() - SPACE_KEEP_SECONDS * NS_PER_SECOND;
    char *name = is_recent && saves_original(record) ? users_name(salvage, record) : NULL;

    if (name) {
        Original original = {name, record->version};

        original.version.content.file = g_strdup(record->version.content.file);
        g_array_append_val(salvage->originals, original);
    }
    if (record->kind == LOG_RENAME && *record->from == '/')
        g_hash_table_insert(salvage->moved, g_strdup(record->path), g_strdup(record->from));
    if (is_recent && record->kind == LOG_REF && !strchr(record->name, ' '))
        note_ref(salvage, record);
}

/* Negative if the version has been freed since. */
static Fd open_original(const Timeline *timeline, const Original *original)
{
    const Disk disk = {timeline->dir, timeline->history, NULL, NULL};
    Fd fd = -1;

    return disk_open_stored(&disk, &original->version, &fd) ?: fd;
}

static bool is_committed(GHashTable *committed, int fd, const LogVersion *version, GitHash hash)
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
    return g_hash_table_contains(committed, g_checksum_get_string(sum));
}

static char *ask_git(const HostGit *git, const char *const *arguments, const GString *lines)
{
    g_autoptr(GBytes) input = g_bytes_new_static(lines->str, lines->len), output = NULL;

    if (lines->len == 0 || host_git_run(git, arguments, input, &output, NULL) != 0)
        return NULL;
    return g_strndup(g_bytes_get_data(output, NULL), g_bytes_get_size(output));
}

/* The ids of all that is in HEAD and in the commits that runs have found on branches. */
static GHashTable *list_committed(const Salvage *salvage, const HostGit *git)
{
    GHashTable *ids = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    g_autoptr(GString) commits = g_string_append(g_string_new("HEAD\n"), salvage->left->str);
    g_autofree char *text = ask_git(git,
                                    GIT_ARGUMENTS("rev-list", "--objects", "--no-object-names",
                                                  "--no-walk", "--ignore-missing", "--stdin"),
                                    commits);
    g_autofree GStrv lines = g_strsplit(text ?: "", "\n", -1);

    for (char **line = lines; *line; line++)
        g_hash_table_add(ids, *line);
    return ids;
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
    g_autoptr(GHashTable) committed = git ? list_committed(salvage, git) : NULL;
    GitHash hash = git ? git_hash_of_repository(salvage->timeline->git->common_dir) : 0;

    for (guint i = 0; i < salvage->originals->len; i++) {
        const Original *original = &g_array_index(salvage->originals, Original, i);
        const char *inside = path_below(original->path, salvage->timeline->workspace->project);
        const char *name = inside ?: original->path + 1;
        g_auto(Fd) fd = open_original(salvage->timeline, original);

        if (fd < 0 || (committed && is_committed(committed, fd, &original->version, hash)))
            continue;

        int result = write_original(top, name, fd, &original->version);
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
    g_autoptr(GHashTable) moved = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, g_free);
    g_autoptr(GHashTable) reached = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    g_autoptr(GString) left = g_string_new(NULL);
    Salvage salvage = {timeline, originals, moved, reached, left};

    if (!timeline)
        return -1;
    g_array_set_clear_func(originals, clear_original);
    records_visit(timeline, note_loss, &salvage);
    if (originals->len == 0 && left->len == 0)
        return 0;

    g_autoptr(HostGit) git = timeline->git ? host_git_new(timeline->git->top, NULL) : NULL;
    g_auto(Fd) top = open(work->also_writes, O_PATH | O_DIRECTORY | O_CLOEXEC);
    if (!write_originals(&salvage, git, top, error))
        return -1;
    return !git || write_commits(&salvage, git, top, error) ? 0 : -1;
}
