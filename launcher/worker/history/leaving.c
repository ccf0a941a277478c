/* What `wsfs rm` has to know of a workspace's history before that goes. */
#include <fcntl.h>
#include <string.h>

#include "fs/history/space.h"
#include "launcher/sandbox/process.h"
#include "launcher/store/subtree.h"
#include "launcher/store/worktree.h"
#include "launcher/worker/history/disk.h"
#include "launcher/worker/history/jobs.h"
#include "launcher/worker/history/load.h"
#include "launcher/worker/history/origins.h"
#include "launcher/worker/history/results.h"
#include "launcher/worker/history/revert.h"
#include "policy/base/file.h"
#include "policy/base/open.h"
#include "policy/base/stamp.h"
#include "policy/base/text.h"
#include "policy/git/disk.h"
#include "policy/git/format/hash.h"

#define PIECE ((guint64)64 * 1024)
#define COMMITS_FILE "dropped-commits.txt"

/* The files that runs have left as they are now. */

int made_by_runs_work(const Work *work, GError **error)
{
    process_require_confined();

    const GPtrArray *paths = work->data;
    g_autoptr(Timeline) timeline = load_timeline(work->workspace, 0, error);
    g_autoptr(GHashTable) results = timeline ? results_load(timeline) : NULL;
    g_auto(GStrv) native = plan_native_paths(work->plan);
    g_autoptr(GString) words = g_string_new(NULL);

    if (!timeline)
        return -1;
    for (guint i = 0; i < paths->len; i++) {
        const char *path = paths->pdata[i];
        g_autofree char *whole = g_build_filename(work->workspace->project, path, NULL);

        if (names_cover(native, whole) || results_have(results, timeline, path))
            g_string_append_len(words, path, (gssize)strlen(path) + 1);
    }
    work_return(work, words->str, words->len);
    return 0;
}

/* The user's work that only the history has, or that a run has put where `rm` does not look. */

typedef struct {
    char *path;
    LogVersion version; /* owns the name of its content's file */
    char *on_disk;      /* the real path of a file that is still there; or NULL */
} Original;

typedef struct {
    const Timeline *timeline;
    GArray *originals; /* of Original */
    Origins *origins;
    GHashTable *reached; /* "REF ID" for each value that a run has given to a ref */
    GString *left;       /* lines with the other ids that runs have taken from refs */
} Salvage;

static void clear_original(void *data)
{
    Original *original = data;

    g_free(original->path);
    g_free(original->on_disk);
    g_free((char *)original->version.content.file);
}

static bool saves_original(const LogRecord *record)
{
    const LogContent *content = &record->version.content;

    if (record->kind == LOG_RESULT || !(record->flags & LOG_ORIGINAL))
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
    char *name =
        is_recent && saves_original(record) ? origins_of_record(salvage->origins, record) : NULL;

    if (name) {
        Original original = {name, record->version, NULL};

        original.version.content.file = g_strdup(record->version.content.file);
        g_array_append_val(salvage->originals, original);
    }
    origins_note(salvage->origins, record);
    if (is_recent && record->kind == LOG_REF && !strchr(record->name, ' '))
        note_ref(salvage, record);
}

typedef struct {
    Salvage *salvage;
    GHashTable *results;
    const char *top; /* of the walk */
} Displaced;

static bool visit_displaced(const char *path, mode_t type, void *data)
{
    const Displaced *walk = data;
    const Origins *origins = walk->salvage->origins;
    g_autofree char *whole = g_build_filename(origins->project, path, NULL);
    struct stat st;

    /* It has a walk of its own. */
    if (!g_str_equal(whole, walk->top) && g_tree_lookup(origins->displaced, whole))
        return false;
    if (!S_ISREG(type) || origins_is_tracked(origins, whole) || lstat(whole, &st) < 0)
        return !g_str_has_suffix(whole, "/.git");
    if (results_have(walk->results, walk->salvage->timeline, path) &&
        !origins_is_edited(origins, st.st_ino))
        return true;

    Original original = {
        origins_of_overlooked(origins, whole), {.size = (guint64)st.st_size}, NULL};
    if (original.path) {
        original.on_disk = g_steal_pointer(&whole);
        g_array_append_val(walk->salvage->originals, original);
    }
    return true;
}

static bool note_displaced(Salvage *salvage, GError **error)
{
    const Origins *origins = salvage->origins;
    GTreeNode *node = g_tree_node_first(origins->displaced);
    g_autoptr(GHashTable) results = node ? results_load(salvage->timeline) : NULL;

    for (; node; node = g_tree_node_next(node)) {
        Displaced walk = {salvage, results, g_tree_node_key(node)};
        const char *inside = path_below(walk.top, origins->project);

        if (!inside || !worktree_may_overlook(salvage->timeline->workspace, inside))
            continue;

        g_auto(Fd) found = open_real(walk.top, O_PATH);
        if (found >= 0 && !subtree_walk(origins->project, inside, visit_displaced, &walk, error))
            return false;
    }
    return true;
}

/* Negative if the version has been freed since. */
static Fd open_original(const Timeline *timeline, const Original *original)
{
    const Disk disk = {timeline->dir, timeline->history, NULL, NULL};
    Fd fd = -1;

    if (original->on_disk)
        return open_real(original->on_disk, O_RDONLY | O_NONBLOCK);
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

        if (fd < 0 ? !original->on_disk
                   : committed && is_committed(committed, fd, &original->version, hash))
            continue;

        int result = fd < 0 ? fd : write_original(top, name, fd, &original->version);
        /* A file has been where a directory was at another time. */
        if (result == -ENOTDIR)
            result = write_original(top, strrchr(original->path, '/') + 1, fd, &original->version);
        if ((errno = -result))
            return text_fail_errno(error, "keep a copy of %s", original->on_disk ?: original->path);
    }
    return true;
}

/* Git keeps such commits for two weeks more, but nothing would tell their ids. */
static bool write_commits(const Salvage *salvage, const HostGit *git, const Task *task, int top,
                          GError **error)
{
    g_autofree char *without =
        g_strconcat("--exclude=", task && task->made_branch ? task->branch : "", NULL);
    g_autofree char *lines =
        ask_git(git,
                GIT_ARGUMENTS("log", "--format=%H %s", "--ignore-missing", "--stdin", "--not",
                              without, "--branches", "--tags", "--remotes"),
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

    const bool *force = work->data;
    g_autoptr(Timeline) timeline = load_timeline(work->workspace, 0, error);
    g_autoptr(Task) task = NULL;

    if (!timeline || !task_read(work->workspace, &task, error))
        return -1;

    g_autoptr(HostGit) git = timeline->git ? host_git_new(timeline->git->top, NULL) : NULL;
    g_auto(Origins) origins = origins_start(
        work->workspace->project, git ? worktree_tracked(git, work->workspace->project) : NULL);
    g_autoptr(GArray) originals = g_array_new(FALSE, FALSE, sizeof(Original));
    g_autoptr(GHashTable) reached = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    g_autoptr(GString) left = g_string_new(NULL);
    Salvage salvage = {timeline, originals, &origins, reached, left};

    g_array_set_clear_func(originals, clear_original);
    if (!records_visit(timeline, note_loss, &salvage) && !*force) {
        text_fail(error, "remove workspace %s: only --force can, as its history is damaged",
                  work->workspace->name);
        return -1;
    }
    /* Only a task's files go with its workspace. */
    if (task && !note_displaced(&salvage, error))
        return -1;
    if (originals->len == 0 && left->len == 0)
        return 0;

    g_auto(Fd) top = open(work->also_writes, O_PATH | O_DIRECTORY | O_CLOEXEC);
    if (!write_originals(&salvage, git, top, error))
        return -1;
    return !git || write_commits(&salvage, git, task, top, error) ? 0 : -1;
}
