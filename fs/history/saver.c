#include "fs/history/saver.h"

#include <fcntl.h>
#include <limits.h>
#include <signal.h>
#include <string.h>

#include "fs/core/thread.h"
#include "fs/history/stamps.h"
#include "fs/history/store.h"
#include "policy/base/file.h"
#include "policy/base/open.h"
#include "policy/git/format/moves.h"

#define MOST_FILES 200000U
#define SMALLEST_LOG_LIMIT ((guint64)32 * 1024 * 1024)
#define REFS_IN_FRAME 32U
#define NOT_SAVED G_MAXINT64

/* Results are saved for text files up to this size, and so many bytes for one file in one moment.
 */
#define TEXT_LIMIT ((guint64)1024 * 1024)
#define TEXT_ALLOWANCE (4 * TEXT_LIMIT)

/* A file that the run has changed. */
typedef struct {
    dev_t device;
    Stamp stamp;        /* as the run has left it */
    bool is_made;       /* its content is not an original */
    bool is_linked;     /* it has had several names */
    LogContent content; /* where that content is stored, if it is */

    unsigned step;   /* of its latest record */
    guint64 moment;  /* likewise */
    off_t safe_from; /* from here on, a write destroys nothing that this step and moment need */
    guint64 results; /* the bytes of those that were saved in that moment */

    /* While it is being written, and the log lacks its result. */
    char *path;
    PathExtent extent;
    gint64 announced;
    guint64 command;    /* its serial */
    unsigned writes;    /* under way */
    GHashTable *untold; /* Saver.untold */
} Known;

struct Saver {
    Fd dir;
    guint64 limit;
    Extent *extent;
    RunCommand *nobody;

    pthread_mutex_t lock; /* covers the rest */
    LogWriter *writer;
    VersionStore *store;
    Stamps *stamps;
    GHashTable *files;  /* of Known */
    GHashTable *untold; /* those that are open, and whose last write the log lacks */
    pthread_cond_t has_untold;
};

static guint hash_file(const void *key)
{
    return g_int64_hash(&((const Known *)key)->stamp.ino);
}

static gboolean is_same_file(const void *one, const void *other)
{
    const Known *a = one, *b = other;

    return a->stamp.ino == b->stamp.ino && a->device == b->device;
}

static void forget_content(Known *file)
{
    g_free((char *)file->content.file);
    file->content = (LogContent){0};
}

static void known_free(void *data)
{
    Known *file = data;

    if (file->untold)
        g_hash_table_remove(file->untold, file);
    forget_content(file);
    g_free(file->path);
    g_free(file);
}

Saver *saver_new(Fd dir, unsigned run, guint64 limit, Extent *extent, const char *line)
{
    Saver *saver = g_new0(Saver, 1);

    saver->dir = dir;
    saver->limit = limit;
    saver->extent = extent;
    saver->nobody =
        run_command_new(0, limit == SAVER_EVERYTHING ? COMMAND_WHOLE : COMMAND_PROGRAM, line);
    saver->lock = (pthread_mutex_t)PTHREAD_RECURSIVE_MUTEX_INITIALIZER_NP;
    saver->writer = log_writer_new(dir, run, MAX(limit / 4, SMALLEST_LOG_LIMIT));
    saver->store = version_store_new(dir, saver->writer, run, limit);
    saver->stamps = stamps_new(dir);
    saver->files = g_hash_table_new_full(hash_file, is_same_file, known_free, NULL);
    saver->untold = g_hash_table_new(NULL, NULL);
    pthread_cond_init(&saver->has_untold, NULL);
    return saver;
}

Extent *saver_extent(const Saver *saver)
{
    return saver->extent;
}

pthread_mutex_t *saver_lock(Saver *saver)
{
    return &saver->lock;
}

static Known *find(const Saver *saver, const struct stat *st)
{
    return g_hash_table_lookup(saver->files,
                               &(Known){.device = st->st_dev, .stamp.ino = st->st_ino});
}

static bool is_as_left(const Known *file, const struct stat *st)
{
    Stamp now = stamp_of(st);

    /* NFS sets the time only when it writes the file out. */
    return file->writes > 0 || (file->path && (st->st_mode == 0 || file->stamp.mode == 0)) ||
           (now.size == file->stamp.size && now.mtime == file->stamp.mtime);
}

static LogRecord describe(LogKind kind, const Known *file, const char *path, PathExtent extent)
{
    const Stamp *stamp = &file->stamp;
    bool is_original = !file->is_made && !S_ISDIR(stamp->mode);

    return (LogRecord){
        .kind = kind,
        .step = file->step,
        .flags = extent.flags | (is_original ? LOG_ORIGINAL : 0),
        .top = extent.top,
        .path = path,
        .version = {stamp->ino ? stamp->mode ?: S_IFREG : 0, file->device, stamp->ino, stamp->links,
                    stamp->size, stamp->mtime, .content = file->content},
    };
}

static void flush_or_mark(Saver *saver)
{
    if (log_writer_flush(saver->writer, false) < 0)
        log_writer_mark_incomplete(saver->writer);
}

/* The run could give itself the right to read it, too. */
static Fd open_to_read(const SaveEnd *end, mode_t mode)
{
    const int flags = O_RDONLY | O_NONBLOCK | O_NOCTTY;
    Fd file =
        end->fd >= 0 ? fd_reopen(end->fd, flags) : open_beneath(end->dir, end->name, flags, 0);

    if (file != -EACCES || (mode & S_IRUSR))
        return file;

    g_auto(Fd) found = end->fd >= 0 ? -1 : open_beneath(end->dir, end->name, O_PATH, 0);
    FdPath path = fd_path(end->fd >= 0 ? end->fd : found);
    if (chmod(path.text, (mode & ALLPERMS) | S_IRUSR) == 0) {
        file = sys(open(path.text, flags | O_CLOEXEC));
        chmod(path.text, mode & ALLPERMS);
    }
    return file;
}

static SpaceClass class_of(const Known *file, const SaveEnd *end)
{
    if (!file->is_made)
        return SPACE_ORIGINAL;
    return end->extent.flags & LOG_REBUILT ? SPACE_REBUILT : SPACE_MADE;
}

/* As git has it, a text has no NUL near its start. */
static void save_if_text(Saver *saver, Known *file, const SaveEnd *end)
{
    guint64 size = file->stamp.size;
    char start[8000];
    struct stat st;

    if (!S_ISREG(file->stamp.mode) || file->content.place == CONTENT_STORED || !*end->path ||
        (end->extent.flags & (LOG_REBUILT | LOG_EXCLUDED | LOG_ADDITIVE)) || end->extent.is_index ||
        size > MIN(TEXT_LIMIT, saver->limit / 2) || saver->limit == 0 ||
        (file->results += size) > TEXT_ALLOWANCE)
        return;

    g_auto(Fd) fd = open_to_read(end, file->stamp.mode);
    int length = file_read_at(fd, start, MIN(size, sizeof start), 0);
    if (length < 0 || memchr(start, '\0', length))
        return;
    if (version_store_copy(saver->store, class_of(file, end), fd, (off_t)size, &file->content) <
            0 ||
        fstat(fd, &st) < 0 || !is_as_left(file, &st))
        forget_content(file);
}

static void read_target(const SaveEnd *end, char target[static PATH_MAX])
{
    ssize_t length = end->fd >= 0 ? readlinkat(end->fd, "", target, PATH_MAX - 1)
                                  : readlinkat(end->dir, end->name, target, PATH_MAX - 1);

    target[MAX(length, 0)] = '\0';
}

/* Writes what the step has left. With `is_there`, that can still be read at `end`. */
static void settle(Saver *saver, Known *file, const SaveEnd *end, bool is_there)
{
    char target[PATH_MAX];

    if (is_there)
        save_if_text(saver, file, end);

    LogRecord record = describe(LOG_RESULT, file, end->path, end->extent);
    record.version.entries = end->entries;
    if (is_there && S_ISLNK(file->stamp.mode)) {
        read_target(end, target);
        record.version.target = target;
    }
    log_writer_add(saver->writer, &record);
    flush_or_mark(saver);
    if (file->is_made && S_ISREG(file->stamp.mode) && saver->limit > 0)
        stamps_add(saver->stamps, &file->stamp);
    g_clear_pointer(&file->path, g_free);
    g_hash_table_remove(saver->untold, file);
}

/* Another run may have replaced or moved the file since. */
static const char *present_path(const Known *file)
{
    struct stat st;

    if (file->extent.flags & LOG_HELD)
        return file->path;
    return lstat(file->path, &st) == 0 && st.st_ino == file->stamp.ino ? file->path : "";
}

/*
 * Puts on record how the run has left the files that it keeps open, so that an edit of someone
 * else's shows as that. Unless it is to tell `all`, it waits for the next moment or a pause.
 */
static void tell_results(Saver *saver, bool all)
{
    GHashTableIter each;
    void *key;

    for (g_hash_table_iter_init(&each, saver->untold); g_hash_table_iter_next(&each, &key, NULL);) {
        Known *file = key;
        bool is_due = all || file->moment != log_writer_now(saver->writer) ||
                      stamp_now() - file->announced > LOG_WRITE_INTERVAL;

        if (!is_due || (file->writes > 0 && !all))
            continue;

        LogRecord record = describe(LOG_RESULT, file, present_path(file), file->extent);
        if (file->stamp.mode && file->writes == 0) {
            log_writer_add(saver->writer, &record);
            flush_or_mark(saver);
        }
        file->announced = 0;
        g_hash_table_iter_remove(&each);
    }
}

void saver_tell_results(Saver *saver)
{
    pthread_mutex_lock(&saver->lock);
    while (g_hash_table_size(saver->untold) == 0)
        pthread_cond_wait(&saver->has_untold, &saver->lock);
    pthread_mutex_unlock(&saver->lock);
    g_usleep(LOG_RESULT_DELAY / 1000);

    HOLD(&saver->lock);
    log_writer_lock(saver->writer);
    tell_results(saver, false);
    log_writer_unlock(saver->writer);
}

/* Before any other record of a file that is being written. */
static void settle_early(Saver *saver, const SaveEnd *end)
{
    Known *file = end->st.st_mode ? find(saver, &end->st) : NULL;

    if (!file || !file->path)
        return;

    bool is_there = is_as_left(file, &end->st);
    if (is_there)
        file->stamp = stamp_of(&end->st);
    /* A file that stays open, such as a log, gets its result saved only at the end. */
    settle(saver, file, end, is_there && !end->is_in_use);
}

static gboolean is_settled(void *file, void *value G_GNUC_UNUSED, void *data G_GNUC_UNUSED)
{
    return !((const Known *)file)->path;
}

/* Finds or adds the file, as `step` is about to change it. */
static Known *meet(Saver *saver, const struct stat *st, unsigned step, bool is_new)
{
    guint64 moment = log_writer_now(saver->writer);
    Known *file = find(saver, st);
    Stamp stamp = stamp_of(st);

    if (!file || is_new || !is_as_left(file, st)) {
        Known met = {st->st_dev, stamp, .safe_from = NOT_SAVED};

        met.is_made = is_new || (S_ISREG(st->st_mode) && stamps_have(saver->stamps, &stamp));
        g_hash_table_add(saver->files, file = g_memdup2(&met, sizeof met));
    }
    if (file->step != step || file->moment != moment) {
        file->safe_from = NOT_SAVED;
        file->results = 0;
    }
    file->stamp = stamp;
    file->step = step;
    file->moment = moment;
    file->is_linked |= S_ISREG(st->st_mode) && st->st_nlink > 1;
    return file;
}

/* The kernel grants this lease only if no process has the file open or mapped for writing. */
static bool has_no_writer(int fd)
{
    return fcntl(fd, F_SETSIG, SIGURG) == 0 && fcntl(fd, F_SETLEASE, F_RDLCK) == 0 &&
           fcntl(fd, F_SETLEASE, F_UNLCK) == 0;
}

/*
 * A file that loses its name is linked, unless something could still change it. But small ones are
 * copied, for the checksum, except where tools make them by the thousand. A link also stands in for
 * a copy that there is no room for.
 */
static int store(Saver *saver, Known *file, const SaveEnd *end, bool is_leaving)
{
    SpaceClass kind = class_of(file, end);
    off_t size = (off_t)file->stamp.size;
    bool can_link = is_leaving && (file->stamp.mode & S_IRUSR);
    bool may_link = can_link && !end->is_in_use;
    LogContent *content = &file->content;

    if (may_link && (end->extent.flags & (LOG_REBUILT | LOG_ADDITIVE)) &&
        version_store_link(saver->store, kind, end->dir, end->name, size, content) == 0)
        return 0;

    g_auto(Fd) fd = open_to_read(end, file->stamp.mode);
    if (may_link && size > STORE_SMALL && file->stamp.links == 1 && has_no_writer(fd) &&
        version_store_link(saver->store, kind, end->dir, end->name, size, content) == 0)
        return 0;

    int result = fd < 0 ? fd : version_store_copy(saver->store, kind, fd, size, content);
    if (result < 0 && can_link &&
        version_store_link(saver->store, kind, end->dir, end->name, size, content) == 0)
        return 0;
    return result;
}

static bool must_save(const Saver *saver, const Known *file, const SaveEnd *end)
{
    return saver->limit > 0 && !(end->extent.flags & LOG_EXCLUDED) &&
           (!file->is_made || saver->limit == SAVER_EVERYTHING);
}

/* Saves the content from `start` on. Fails only if it must be saved. */
static int keep(Saver *saver, Known *file, SaveChange *change, off_t start)
{
    const SaveEnd *end = &change->at;
    bool must = must_save(saver, file, end);

    if (file->content.place == CONTENT_STORED || (end->extent.flags & LOG_EXCLUDED) ||
        (!must && file->stamp.size >= saver->limit / 2))
        return 0;
    file->content = (LogContent){.skipped = (guint64)start};

    int result = store(saver, file, end, change->kind != LOG_WRITE);
    change->has_linked = file->content.linked_in != 0;
    if (result < 0)
        file->content = (LogContent){CONTENT_FAILED, .error = -result};
    return must ? result : 0;
}

static void add(Saver *saver, const SaveChange *change, LogKind kind, const Known *file,
                const SaveEnd *end)
{
    LogRecord record = describe(kind, file, change->at.path, change->at.extent);
    char target[PATH_MAX];

    if (end == &change->from && end->extent.is_logged)
        record.from = end->path;
    if (S_ISLNK(file->stamp.mode)) {
        read_target(end, target);
        record.version.target = target;
    }
    record.version.entries = end->entries;
    record.name = change->detail;
    log_writer_add(saver->writer, &record);
}

static int add_removal(Saver *saver, SaveChange *change, LogKind kind)
{
    const SaveEnd *at = &change->at;
    Known nothing = {.step = change->step, .is_made = true};
    Known *file = at->st.st_mode ? find(saver, &at->st) : &nothing;
    int result = 0;

    if (S_ISREG(at->st.st_mode) && (file->safe_from != 0 || file->is_linked))
        result = keep(saver, file, change, 0);
    add(saver, change, kind, file, at);
    return result;
}

/* Whether the change takes away something of which the store has no copy yet. */
static bool destroys(const SaveChange *change, const Known *file)
{
    if (change->kind == LOG_WRITE)
        return change->offset >= 0 && change->offset < MIN(file->safe_from, change->at.st.st_size);
    return change->kind != LOG_ATTRIBUTES && change->kind != LOG_EXCHANGE &&
           file->content.place != CONTENT_STORED;
}

static int add_write(Saver *saver, SaveChange *change)
{
    const SaveEnd *at = &change->at;
    Known *file = meet(saver, &at->st, change->step, false);
    off_t size = at->st.st_size, offset = change->offset;
    bool overwrites = destroys(change, file);
    bool is_first = file->safe_from == NOT_SAVED;
    int result = 0;

    /* When undo takes back an append, it must not copy what the append did not. */
    off_t start =
        overwrites && saver->limit == SAVER_EVERYTHING && offset > STORE_SMALL ? offset : 0;

    /* A small file is copied even for an append: the user's editor may replace it afterwards. */
    if (overwrites || (is_first && size <= STORE_SMALL && !(at->extent.flags & LOG_ADDITIVE))) {
        result = keep(saver, file, change, start);
        if (!overwrites && file->content.place != CONTENT_STORED)
            result = 0;
    }
    if (!overwrites && is_first && file->content.place != CONTENT_STORED)
        file->content = (LogContent){.place = CONTENT_IN_PLACE};
    add(saver, change, LOG_WRITE, file, at);

    if (overwrites || file->content.place == CONTENT_STORED)
        file->safe_from = (off_t)file->content.skipped;
    else if (is_first)
        file->safe_from = size;
    file->is_made |= size == 0 || (file->content.place == CONTENT_STORED && start == 0);
    forget_content(file);
    return result;
}

static void add_names(Saver *saver, const SaveChange *change)
{
    const SaveEnd *ends[] = {&change->from, &change->at};

    for (size_t i = 0; i < G_N_ELEMENTS(ends); i++)
        if (ends[i]->becomes_held)
            log_writer_add(saver->writer, &(LogRecord){LOG_HOLD, .step = change->step,
                                                       .flags = ends[i]->extent.flags | LOG_HELD,
                                                       .path = ends[i]->path});
    for (guint i = 0; change->refs && i < change->refs->len; i++) {
        const GitRefMove *move = change->refs->pdata[i];

        log_writer_add(saver->writer,
                       &(LogRecord){LOG_REF, .step = change->step, .path = move->repository,
                                    .name = move->name, .old = move->old, .new = move->new});
        /* A frame has a limit, and git can delete any number of refs at once. */
        if (i % REFS_IN_FRAME == REFS_IN_FRAME - 1)
            flush_or_mark(saver);
    }
}

static int add_change(Saver *saver, SaveChange *change)
{
    const SaveEnd *at = &change->at, *from = &change->from;
    LogKind kind = change->kind;
    int result = 0;

    add_names(saver, change);
    if (kind == LOG_WRITE)
        return add_write(saver, change);
    if (kind == LOG_REMOVE || kind == LOG_DROP)
        return add_removal(saver, change, kind);
    if (kind == LOG_ATTRIBUTES || kind == LOG_EXCHANGE)
        add(saver, change, LOG_ATTRIBUTES, meet(saver, &at->st, change->step, false), at);
    else if (at->st.st_mode && kind != LOG_REF)
        result = add_removal(saver, change, LOG_REMOVE);

    if (kind == LOG_CREATE) {
        LogRecord record = {kind,
                            .step = change->step,
                            .flags = at->extent.flags,
                            .top = at->extent.top,
                            .path = at->path,
                            .version.mode = change->type,
                            .name = change->detail};

        log_writer_add(saver->writer, &record);
    } else if (kind == LOG_LINK || kind == LOG_RENAME || kind == LOG_EXCHANGE) {
        add(saver, change, kind, meet(saver, &from->st, change->step, false), from);
    }
    return result;
}

/* Returns the number, or a negative errno. */
static int choose_step(Saver *saver, const SaveChange *change)
{
    const Known *file = change->at.st.st_mode ? find(saver, &change->at.st) : NULL;
    const RunCommand *command = change->command ?: saver->nobody;

    if (change->at.extent.is_agents)
        return 0;
    /* The kernel writes a mapping out in no process's name. */
    if (file && file->step > 0 && change->kind == LOG_WRITE &&
        (change->command ? file->path && log_writer_take_over(saver->writer, file->step, command)
                         : log_writer_goes_on(saver->writer, file->step)))
        return (int)file->step;
    return log_writer_step(saver->writer, command, !file || !file->path);
}

static void look(SaveEnd *end)
{
    if (end->is_new || (end->fd >= 0 ? fstat(end->fd, &end->st)
                                     : fstatat(end->dir, end->name, &end->st, AT_SYMLINK_NOFOLLOW)))
        end->st = (struct stat){0};
}

int saver_begin(Saver *saver, SaveChange *change)
{
    SaveEnd *at = &change->at;

    pthread_mutex_lock(&saver->lock);
    log_writer_lock(saver->writer);
    if (g_hash_table_size(saver->files) > MOST_FILES)
        g_hash_table_foreach_remove(saver->files, is_settled, NULL);
    at->is_new |= change->kind == LOG_REF;
    look(at);
    look(&change->from);

    /* Nothing that is written to a file without a name can be seen. */
    change->is_skipped = at->st.st_mode && at->st.st_nlink == 0;
    if (change->is_skipped)
        return 0;

    int step = choose_step(saver, change);
    change->step = (unsigned)MAX(step, 0);
    stamps_sync(saver->stamps, log_writer_now(saver->writer));
    settle_early(saver, at);
    settle_early(saver, &change->from);
    /* Their paths may be about to change. */
    if (S_ISDIR(change->from.st.st_mode) ||
        (change->kind == LOG_EXCHANGE && S_ISDIR(at->st.st_mode)))
        tell_results(saver, true);
    log_writer_announce(saver->writer);

    const Known *file = at->st.st_mode ? meet(saver, &at->st, change->step, false) : NULL;
    bool is_original = file && must_save(saver, file, at);
    bool must = saver->limit == SAVER_EVERYTHING || (is_original && destroys(change, file));
    int result = step < 0 ? step : add_change(saver, change);

    /* A log that has the old name of a file, or the old value of a ref, is kept as long. */
    if (result == 0 && saver->limit > 0 &&
        (is_original || change->refs || change->kind == LOG_RENAME))
        version_store_keep_log(saver->store);
    if (result == 0)
        result = log_writer_flush(saver->writer, must);
    if (result < 0 && must) {
        saver_commit(saver, change, false, NULL);
        return result;
    }
    if (result < 0)
        log_writer_mark_incomplete(saver->writer);
    return 0;
}

static void touch(Saver *saver, const SaveChange *change, const SaveEnd *end, bool is_there)
{
    mode_t type = change->from.st.st_mode ?: change->at.st.st_mode ?: change->type;
    bool is_file = !S_ISDIR(type) || change->kind == LOG_RENAME;
    bool is_minor = !is_file || (end->extent.flags & (LOG_REBUILT | LOG_EXCLUDED));

    if (*end->path && (!(end->extent.flags & LOG_GIT) || (end->extent.flags & LOG_HELD)))
        log_writer_touch(
            saver->writer, change->step,
            (LogTouch){end->path, end->st.st_mode, is_there, is_file, false, is_minor});
}

/* The entries of reflogs go with their refs. */
static void touch_ref(Saver *saver, unsigned step, const char *name, const char *old,
                      const char *new)
{
    g_autofree char *ref = g_strndup(name, strcspn(name, " "));
    bool is_entry = strchr(name, ' ');

    log_writer_touch(saver->writer, step,
                     (LogTouch){ref, *old || is_entry, *new || is_entry, .is_ref = true});
}

static void keep_writing(Saver *saver, Known *file, const SaveChange *change)
{
    g_hash_table_add(file->untold = saver->untold, file);
    pthread_cond_signal(&saver->has_untold);
    g_free(file->path);
    file->path = g_strdup(change->at.path);
    file->extent = change->at.extent;
    file->announced = stamp_now();
    file->command = change->command ? change->command->serial : 0;
}

static void commit_file(Saver *saver, const SaveChange *change, const struct stat *after)
{
    LogKind kind = change->kind;
    const SaveEnd *at = &change->at, *from = &change->from;
    bool is_in_place = kind == LOG_WRITE || kind == LOG_ATTRIBUTES;
    Known *old = at->st.st_mode ? find(saver, &at->st) : NULL;

    if (kind == LOG_RENAME && from->extent.is_logged)
        touch(saver, change, from, false);
    touch(saver, change, at, kind != LOG_REMOVE && kind != LOG_DROP);
    if (old && kind == LOG_EXCHANGE)
        settle(saver, old, from, true);
    else if (old && !is_in_place && (S_ISDIR(at->st.st_mode) || at->st.st_nlink <= 1))
        g_hash_table_remove(saver->files, old);
    if (kind == LOG_REMOVE || kind == LOG_DROP)
        return;

    Known *file = is_in_place ? old : meet(saver, after, change->step, kind == LOG_CREATE);
    if (!file)
        return;
    file->stamp = after->st_mode ? stamp_of(after) : (Stamp){.ino = file->stamp.ino};
    if (kind == LOG_CREATE && !file->is_linked)
        file->safe_from = 0;
    if (change->stays_open)
        keep_writing(saver, file, change);
    else
        settle(saver, file, at, true);
}

void saver_commit(Saver *saver, SaveChange *change, bool made, const struct stat *after)
{
    Known *file = !made && change->at.st.st_mode ? find(saver, &change->at.st) : NULL;

    if (file && change->has_linked)
        version_store_unlink(saver->store, &file->content);
    if (file)
        g_hash_table_remove(saver->files, file);
    if (!made)
        log_writer_cancel(saver->writer);
    for (guint i = 0; made && change->refs && i < change->refs->len; i++) {
        const GitRefMove *move = change->refs->pdata[i];

        touch_ref(saver, change->step, move->name, move->old, move->new);
    }
    if (made && !change->is_skipped && change->kind != LOG_REF)
        commit_file(saver, change, after);
    log_writer_unlock(saver->writer);
    pthread_mutex_unlock(&saver->lock);
}

bool saver_continues(Saver *saver, const struct stat *before, off_t offset,
                     const RunCommand *command)
{
    HOLD(&saver->lock);
    Known *file = find(saver, before);

    if (!file || !file->path || !is_as_left(file, before) ||
        (command && command->serial != file->command) ||
        (offset >= 0 && offset < file->safe_from) ||
        stamp_now() - file->announced > LOG_WRITE_INTERVAL ||
        log_writer_moment(saver->writer) != file->moment)
        return false;
    file->writes++;
    return true;
}

void saver_continued(Saver *saver, const struct stat *after)
{
    HOLD(&saver->lock);
    Known *file = find(saver, after);

    if (!file || file->writes == 0)
        return;
    file->writes--;
    forget_content(file);
    /* Of writes side by side, the one that ends last need not have seen the latest state. */
    if (!after->st_mode || !file->stamp.mode || stamp_of(after).ctime >= file->stamp.ctime)
        file->stamp = stamp_of(after);
}

bool saver_is_being_written(Saver *saver, const struct stat *st)
{
    HOLD(&saver->lock);
    const Known *file = find(saver, st);

    return file && file->path;
}

void saver_close(Saver *saver, const SaveEnd *end, bool is_late)
{
    HOLD(&saver->lock);
    Known *file = find(saver, &end->st);

    if (!file || !file->path)
        return;

    SaveEnd closed = *end;
    closed.extent.flags |= file->extent.flags & LOG_HELD;
    if (is_late)
        file->stamp = stamp_of(&end->st);
    log_writer_lock(saver->writer);
    settle_early(saver, &closed);
    log_writer_unlock(saver->writer);
}

void saver_refreshed(Saver *saver, const struct stat *before, const struct stat *after)
{
    Stamp old = stamp_of(before), new = stamp_of(after);

    HOLD(&saver->lock);
    if (saver->limit > 0 && stamps_have(saver->stamps, &old))
        stamps_add(saver->stamps, &new);
}

static int add_own(Saver *saver, LogRecord record)
{
    HOLD(&saver->lock);
    log_writer_lock(saver->writer);

    int result = log_writer_step(saver->writer, saver->nobody, false);
    if (result > 0) {
        record.step = (unsigned)result;
        log_writer_add(saver->writer, &record);
        result = log_writer_flush(saver->writer, true) ?: version_store_keep_log(saver->store);
    }
    if (result == 0 && record.kind == LOG_REF)
        touch_ref(saver, record.step, record.name, record.old, record.new);
    log_writer_unlock(saver->writer);
    return result;
}

int saver_note(Saver *saver, const char *text)
{
    return add_own(saver, (LogRecord){LOG_NOTE, .path = "", .name = text});
}

int saver_ref(Saver *saver, const char *repository, const char *name, const char *old,
              const char *new)
{
    return add_own(saver,
                   (LogRecord){LOG_REF, .path = repository, .name = name, .old = old, .new = new});
}

/* The run has ended before the server heard that the file was closed. */
static void settle_left(void *key, void *value G_GNUC_UNUSED, void *data)
{
    Saver *saver = data;
    Known *file = key;

    if (!file->path)
        return;

    g_autofree char *path = g_strdup(file->path);
    g_auto(Fd) fd = open_real(path, O_PATH);
    SaveEnd end = {path, file->extent, .fd = fd};

    log_writer_lock(saver->writer);
    if (fstat(fd, &end.st) == 0 && find(saver, &end.st) == file)
        settle_early(saver, &end);
    else
        settle(saver, file, &end, false);
    log_writer_unlock(saver->writer);
}

void saver_finish(Saver *saver)
{
    pthread_mutex_lock(&saver->lock);
    g_hash_table_foreach(saver->files, settle_left, saver);
    g_clear_pointer(&saver->stamps, stamps_free);
    g_clear_pointer(&saver->store, version_store_free);
    g_clear_pointer(&saver->writer, log_writer_free);
}

void saver_free(Saver *saver)
{
    saver_finish(saver);
    pthread_mutex_unlock(&saver->lock);
    g_hash_table_unref(saver->files);
    g_hash_table_unref(saver->untold);
    g_atomic_rc_box_release(saver->nobody);
    extent_free(saver->extent);
    fd_clear(&saver->dir);
    g_free(saver);
}
