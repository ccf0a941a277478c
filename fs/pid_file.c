#include "fs/pid_file.h"

#include <fcntl.h>
#include <stdio.h>
#include <string.h>

#include "fs/core/thread.h"
#include "policy/base/file.h"
#include "policy/base/stamp.h"

#define SIZE_LIMIT 4096

/* Of /proc/PID/stat, counted from the state, which follows the name. */
enum {
    STAT_STATE,
    STAT_FLAGS = 6,
    STAT_START = 19
};
#define KERNEL_THREAD 0x200000

struct PidFiles {
    pthread_mutex_t lock;
    GHashTable *written; /* by path: when this run last wrote the file, as gint64 * */
};

PidFiles *pid_files_new(void)
{
    PidFiles *files = g_new(PidFiles, 1);

    pthread_mutex_init(&files->lock, NULL);
    files->written = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, g_free);
    return files;
}

/* Git's own `gc.pid` has a guard of its own. */
static bool has_such_name(const ViewPath *at)
{
    return at->path && !at->sight.in_git_dir &&
           (g_str_has_suffix(at->name, ".pid") || g_str_equal(at->name, "pid") ||
            g_str_equal(at->name, "mongod.lock"));
}

/* Each path has a byte in a file that all runs share. A run locks those that it has written. */
static struct flock byte_of(const char *path, short type)
{
    return (struct flock){.l_type = type, .l_start = g_str_hash(path), .l_len = 1};
}

/* When the owner's process with that id began, as stamps have it; 0 if there is none. */
static gint64 start_of(guint64 pid, uid_t owner)
{
    g_autofree char *path = g_strdup_printf("/proc/%" G_GUINT64_FORMAT "/stat", pid);
    g_autofree char *text = NULL;
    struct timespec uptime;
    struct stat st;

    if (stat(path, &st) < 0 || st.st_uid != owner || !g_file_get_contents(path, &text, NULL, NULL))
        return 0;

    g_auto(GStrv) fields = g_strsplit(strrchr(text, ')') + 2, " ", -1);
    if (*fields[STAT_STATE] == 'Z' ||
        g_ascii_strtoull(fields[STAT_FLAGS], NULL, 10) & KERNEL_THREAD)
        return 0;
    clock_gettime(CLOCK_BOOTTIME, &uptime);

    gint64 boot = stamp_now() - uptime.tv_sec * NS_PER_SECOND - uptime.tv_nsec;
    return boot +
           g_ascii_strtoll(fields[STAT_START], NULL, 10) * (NS_PER_SECOND / sysconf(_SC_CLK_TCK));
}

static gint64 written_at(PidFiles *files, const char *path)
{
    HOLD(&files->lock);
    const gint64 *time = g_hash_table_lookup(files->written, path);

    return time ? *time : 0;
}

/* Why the file at this end of a change has to stay, or NULL. */
static const char *reason_to_stay(const ViewPath *at)
{
    Fs *fs = at->fs;
    g_auto(Fd) fd = has_such_name(at) ? held_reach(fs->root_fd, at->path, NULL) : -1;
    g_autoptr(GBytes) content = NULL;
    struct stat st;

    if (fd < 0 || fstat(fd, &st) < 0 || file_read(fd, SIZE_LIMIT, &content) < 0)
        return NULL;

    guint64 pid = g_ascii_strtoull(g_bytes_get_data(content, NULL), NULL, 10);
    struct flock others = byte_of(at->path, F_WRLCK);
    if (pid <= 1)
        return NULL;
    if (fs->config.pid_locks > 0 && fcntl(fs->config.pid_locks, F_OFD_GETLK, &others) == 0 &&
        others.l_type != F_UNLCK)
        return "another run has written it, and is still running";

    /* An id is used again, and one that this run has written is of the sandbox's own. */
    gint64 start = start_of(pid, st.st_uid);
    bool is_its_own =
        start > written_at(fs->pid_files, at->path) && start <= stamp_of(&st).mtime + NS_PER_SECOND;
    return is_its_own ? "its process is running on the host" : NULL;
}

int pid_file_check(Call *call)
{
    ChangeKind kind = call->change.kind;
    PolicyDecision refusal = {.error = EROFS, .rule = &GUARDS[GUARD_PID_FILES]};

    if (kind == CHANGE_CREATE || kind == CHANGE_LINK || kind == CHANGE_ATTRIBUTES ||
        call->at.backing == BACKING_HOME)
        return 0;

    const char *why = reason_to_stay(&call->at) ?: reason_to_stay(&call->source);
    if (!why)
        return 0;
    g_strlcpy(refusal.detail, why, sizeof refusal.detail);
    return call_refuse(call, &refusal);
}

static void set_written(const ViewPath *at, bool is_written)
{
    PidFiles *files = at->fs->pid_files;
    struct flock byte = byte_of(at->path, is_written ? F_RDLCK : F_UNLCK);

    if (at->fs->config.pid_locks > 0)
        fcntl(at->fs->config.pid_locks, F_OFD_SETLK, &byte);

    HOLD(&files->lock);
    if (is_written)
        g_hash_table_insert(files->written, g_strdup(at->path),
                            g_memdup2(&(gint64){stamp_now()}, sizeof(gint64)));
    else
        g_hash_table_remove(files->written, at->path);
}

void pid_file_note(const Call *call)
{
    ChangeKind kind = call->change.kind;

    if (kind == CHANGE_RENAME && has_such_name(&call->source))
        set_written(&call->source, false);
    if (kind != CHANGE_ATTRIBUTES && has_such_name(&call->at))
        set_written(&call->at, kind != CHANGE_REMOVE);
}
