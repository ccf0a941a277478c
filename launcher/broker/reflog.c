#include "launcher/broker/reflog.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>

#include "policy/base/file.h"
#include "policy/base/open.h"
#include "policy/base/text.h"
#include "policy/git/format/moves.h"
#include "policy/git/format/pointer.h"
#include "policy/git/format/reflog.h"
#include "policy/git/refs/rewrite.h"

/* Git waits a tenth of a second for a ref's lock. */
#define LOCK_TRIES 50
#define LOCK_PAUSE (10 * G_TIME_SPAN_MILLISECOND)

/* One of git's locks, in which the new content of the file `name` is written. */
typedef struct {
    Fd dir, fd;
    char *name, *lock_name;
} Lock;

static void lock_clear(Lock *lock)
{
    if (lock->fd >= 0)
        unlinkat(lock->dir, lock->lock_name, 0);
    fd_clear(&lock->fd);
    fd_clear(&lock->dir);
    g_clear_pointer(&lock->name, g_free);
    g_clear_pointer(&lock->lock_name, g_free);
}
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Lock, lock_clear)

static bool lock_take(Lock *lock, const GitStore *store, const char *file, GError **error)
{
    g_auto(Fd) git_dir = open_real(store->git_dir, O_PATH | O_DIRECTORY);
    g_autofree char *dir = g_strndup(file, (strrchr(file, '/') ?: file) - file);

    lock->name = g_path_get_basename(file);
    lock->lock_name = g_strconcat(lock->name, ".lock", NULL);
    lock->dir = git_dir < 0 ? git_dir : open_made_dir(git_dir, dir, 0777);
    for (int tries = 0; lock->dir >= 0 && tries < LOCK_TRIES; tries++) {
        lock->fd = open_beneath(lock->dir, lock->lock_name, O_WRONLY | O_CREAT | O_EXCL, 0666);
        if (lock->fd != -EEXIST)
            break;
        g_usleep(LOCK_PAUSE);
    }
    return lock->fd >= 0 || text_fail_errno(error, "make %s/%s.lock", store->git_dir, file);
}

static bool lock_commit(Lock *lock, GBytes *content, GError **error)
{
    if (!content || file_write(lock->fd, content) < 0 || fdatasync(lock->fd) < 0 ||
        renameat(lock->dir, lock->lock_name, lock->dir, lock->name) < 0)
        return text_fail_errno(error, "write %s", lock->name);
    fd_clear(&lock->fd);
    return true;
}

static bool edit_lines(const GitStore *store, const char *ref, GPtrArray *lines,
                       const GPtrArray *moves, GError **error)
{
    if (!lines)
        return text_fail(error, "read the reflog of %s: it is damaged or closed", ref);

    g_autoptr(GPtrArray) names = git_entry_names(ref, lines);
    g_autoptr(GHashTable) present = g_hash_table_new(g_str_hash, g_str_equal);
    size_t digits = 2 * (size_t)store->hash;
    for (unsigned i = 0; i < lines->len; i++)
        g_hash_table_insert(present, names->pdata[i], lines->pdata[i]);
    for (unsigned i = 0; i < moves->len; i++) {
        const GitRefMove *move = moves->pdata[i];
        char *line = g_hash_table_lookup(present, move->name);

        if (line && !*move->new) {
            g_hash_table_remove(present, move->name);
            g_ptr_array_remove(lines, line);
        } else if (!line && *move->new) {
            guint64 position = g_ascii_strtoull(move->new, &line, 10);

            if (*line++ != ' ' || !git_starts_with_id(line, digits) || line[digits] != ' ' ||
                strchr(line, '\n'))
                return text_fail(error, "not an entry of a reflog: %s", move->new);
            line = g_strdup(line);
            g_ptr_array_insert(lines, (int)MIN(position, lines->len), line);
            g_hash_table_insert(present, move->name, line);
        }
    }
    return true;
}

static bool edit_stack(const GitStore *store, const char *ref, const GPtrArray *moves,
                       GError **error)
{
    g_auto(Lock) lock = {.dir = -1, .fd = -1};

    if (!lock_take(&lock, store, GIT_TABLE_LIST, error))
        return false;

    g_autoptr(GitStack) stack = git_stack_open(store->git_dir, store->hash, NULL);
    g_autoptr(GPtrArray) lines = stack ? git_stack_reflog(stack, ref, NULL) : NULL;
    if (!edit_lines(store, ref, lines, moves, error))
        return false;

    g_autoptr(GBytes) list = git_rewrite_stack(store->git_dir, stack, ref, lines);
    return lock_commit(&lock, list, error);
}

/* *is_empty tells of the new log. The stash's ref is set, unless it has to go. */
static bool edit_files(const GitStore *store, const char *ref, const GPtrArray *moves,
                       bool *is_empty, GError **error)
{
    g_autofree char *file = g_build_filename("logs", ref, NULL);
    g_auto(Lock) ref_lock = {.dir = -1, .fd = -1};
    g_auto(Lock) log_lock = {.dir = -1, .fd = -1};

    if (!lock_take(&ref_lock, store, ref, error) || !lock_take(&log_lock, store, file, error))
        return false;

    g_autoptr(GPtrArray) lines = git_store_reflog(store, ref);
    if (!edit_lines(store, ref, lines, moves, error))
        return false;
    *is_empty = lines->len == 0;
    if (*is_empty)
        return unlinkat(log_lock.dir, log_lock.name, 0) == 0 || errno == ENOENT ||
               text_fail_errno(error, "remove %s/%s", store->git_dir, file);

    g_autoptr(GBytes) content = git_reflog_format(lines);
    g_autofree char *top = git_reflog_last_id(lines);
    g_autoptr(GBytes) value = git_pointer_format("", top);
    return lock_commit(&log_lock, content, error) &&
           (!g_str_equal(ref, GIT_STASH) || lock_commit(&ref_lock, value, error));
}

bool reflog_edit(const GitStore *store, const HostGit *git, const char *ref, const GPtrArray *moves,
                 GError **error)
{
    if (store->is_reftable)
        return edit_stack(store, ref, moves, error);

    g_autofree char *old = git_store_value(store, ref);
    bool is_empty = false;
    if (!edit_files(store, ref, moves, &is_empty, error))
        return false;
    /* It may be packed, so git deletes it. The old id keeps an entry that has just been made. */
    return !is_empty || !g_str_equal(ref, GIT_STASH) || !old || !*old ||
           host_git_run(git, GIT_ARGUMENTS("update-ref", "-d", GIT_STASH, old), NULL, NULL,
                        error) == 0;
}
