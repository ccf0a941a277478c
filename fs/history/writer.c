#include "fs/history/writer.h"

#include <fcntl.h>
#include <string.h>
#include <sys/file.h>
#include <xxhash.h>

#include "fs/history/frame.h"
#include "fs/record/notable.h"
#include "policy/base/open.h"
#include "policy/base/stamp.h"

/* A burst ends after so much quiet, or when another step of the run begins. */
#define QUIET NS_PER_SECOND

/* Past the limit, for files that could run outside the sandbox. */
#define RESERVE ((guint64)4 * 1024 * 1024)

/* Each file that a shell opens is a command of its own, until it looks like a loop. */
#define MOST_IN_A_ROW 8

#define MOST_TOUCHED (1U << 20)

/* A summary is written again once it has grown by this part. */
#define SUMMARY_PRECISION 16

typedef struct {
    unsigned number;
    CommandRole role;
    guint64 command, serial;
    unsigned in_a_row; /* the steps of the same shell that came just before */
    LogTime began, last;
    unsigned files, refs;
    unsigned unwritten; /* changes to the summary */
    struct {
        char *path;
        bool is_minor;
    } named[LOG_STEP_PATHS];
} Step;

struct LogWriter {
    int dir;
    unsigned run;
    guint64 limit;
    Fd clock, run_dir, log, summaries;

    LogTime now;
    guint64 cut; /* the latest moment that ended all steps */

    GString *frame;
    bool is_notable;  /* `frame` may use the reserve */
    guint64 length;   /* of the log */
    gint64 announced; /* where the frames start of the change that is under way, or negative */
    gint64 begun; /* where the summary starts of a step that the change has begun, or negative */
    bool is_incomplete;

    GHashTable *steps;      /* of Step, by number */
    GHashTable *by_command; /* a command's id to the number of its latest step */
    Step *latest;
    GHashTable *touched; /* the hash of a step and a path, to whether something was there before */
};

static void step_free(void *data)
{
    Step *step = data;

    for (size_t i = 0; i < LOG_STEP_PATHS; i++)
        g_free(step->named[i].path);
    g_free(step);
}

LogWriter *log_writer_new(int dir, unsigned run, guint64 limit)
{
    LogWriter *writer = g_new0(LogWriter, 1);

    writer->dir = dir;
    writer->run = run;
    writer->limit = limit;
    writer->clock = writer->run_dir = writer->log = writer->summaries = -1;
    writer->announced = writer->begun = -1;
    writer->frame = g_string_new(NULL);
    writer->steps = g_hash_table_new_full(NULL, NULL, NULL, step_free);
    writer->by_command = g_hash_table_new(NULL, NULL);
    writer->touched = g_hash_table_new(NULL, NULL);
    return writer;
}

/* `line` is NULL to leave the command as it is. */
static gint64 write_summary(LogWriter *writer, Step *step, const char *line, bool has_ended)
{
    g_autoptr(GString) frame = g_string_new(NULL);
    LogTime last = has_ended ? step->last : (LogTime){0};
    bool is_burst = step->role == COMMAND_AGENT || step->role == COMMAND_SHELL;

    frame_add(frame, FRAME_STEP, (guint64)step->number, step->began.moment, step->began.time,
              last.moment, last.time, (guint64)is_burst, (guint64)step->files, (guint64)step->refs,
              writer->announced < 0 ? writer->length : (guint64)writer->announced, line);
    for (int is_minor = 0; is_minor <= 1; is_minor++)
        for (size_t i = 0; i < LOG_STEP_PATHS; i++)
            if (step->named[i].path && step->named[i].is_minor == is_minor)
                frame_add(frame, "s", step->named[i].path);
    step->unwritten = 0;
    return frame_write(frame, writer->summaries, writer->run, LOG_STEPS);
}

void log_writer_free(LogWriter *writer)
{
    GHashTableIter each;
    void *step;

    if (writer->summaries >= 0)
        log_writer_lock(writer);
    g_hash_table_iter_init(&each, writer->steps);
    while (g_hash_table_iter_next(&each, NULL, &step))
        write_summary(writer, step, NULL, true);
    fd_clear(&writer->log);
    fd_clear(&writer->summaries);
    fd_clear(&writer->run_dir);
    fd_clear(&writer->clock);
    g_string_free(writer->frame, TRUE);
    g_hash_table_unref(writer->steps);
    g_hash_table_unref(writer->by_command);
    g_hash_table_unref(writer->touched);
    g_free(writer);
}

static void move_to(LogWriter *writer, gint64 moment)
{
    char ticks[256];

    /* Before the first step, there is none that a cut could end. */
    for (gint64 at = (gint64)writer->now.moment;
         g_hash_table_size(writer->steps) > 0 && at < moment; at += sizeof ticks) {
        ssize_t count = pread(writer->clock, ticks, MIN((gint64)sizeof ticks, moment - at), at);
        const char *cut = memrchr(ticks, FRAME_TICK_CUT, MAX(count, 0));

        if (cut)
            writer->cut = (guint64)(at + (cut - ticks) + 1);
    }
    writer->now.moment = (guint64)MAX(moment, (gint64)writer->now.moment);
}

guint64 log_writer_moment(LogWriter *writer)
{
    move_to(writer, lseek(writer->clock, 0, SEEK_END));
    return writer->now.moment;
}

guint64 log_writer_now(const LogWriter *writer)
{
    return writer->now.moment;
}

void log_writer_lock(LogWriter *writer)
{
    if (writer->clock < 0)
        writer->clock = frame_open_clock(writer->dir);
    TEMP_FAILURE_RETRY(flock(writer->clock, LOCK_EX));
    log_writer_moment(writer);
    writer->now.time = MAX(stamp_now(), writer->now.time + 1);
}

void log_writer_unlock(LogWriter *writer)
{
    Step *step = writer->latest;

    writer->announced = writer->begun = -1;
    if (step && step->unwritten > (step->files + step->refs) / SUMMARY_PRECISION)
        write_summary(writer, step, NULL, false);
    flock(writer->clock, LOCK_UN);
}

int log_writer_dir(LogWriter *writer)
{
    if (writer->log >= 0)
        return writer->run_dir;

    g_autofree char *name = g_strdup_printf("%u", writer->run);
    g_auto(Fd) dir = writer->clock < 0 ? writer->clock : open_made_dir(writer->dir, name, 0700);
    g_auto(Fd) summaries = dir < 0 ? dir : open_beneath(dir, LOG_STEPS, O_WRONLY | O_CREAT, 0600);

    writer->log = summaries < 0 ? summaries : open_beneath(dir, LOG_FILE, O_WRONLY | O_CREAT, 0600);
    if (writer->log < 0)
        return writer->log;
    writer->summaries = g_steal_fd(&summaries);
    return writer->run_dir = g_steal_fd(&dir);
}

/* The run's writers count its steps together, in the length of a file. Returns the new count. */
static int count_steps(const LogWriter *writer, int more)
{
    g_auto(Fd) fd = open_beneath(writer->run_dir, "count", O_WRONLY | O_CREAT, 0600);
    int count = fd < 0 ? fd : sys(lseek(fd, 0, SEEK_END));

    return count < 0 ? count : sys(ftruncate(fd, count + more)) ?: count + more;
}

static Step *step_of(const LogWriter *writer, unsigned number)
{
    return g_hash_table_lookup(writer->steps, GUINT_TO_POINTER(number));
}

static void set_command(LogWriter *writer, Step *step, const RunCommand *command)
{
    step->role = command->role;
    step->command = command->id;
    step->serial = command->serial;
    g_hash_table_insert(writer->by_command, GSIZE_TO_POINTER(command->id),
                        GUINT_TO_POINTER(step->number));
}

static void rename_step(LogWriter *writer, Step *step, const RunCommand *command)
{
    set_command(writer, step, command);
    write_summary(writer, step, command->line, false);
}

static int begin_step(LogWriter *writer, const RunCommand *command, unsigned in_a_row)
{
    int result = log_writer_dir(writer);
    gint64 moment = result < 0 ? result : frame_tick(writer->clock, FRAME_TICK_STEP);
    int number = moment < 0 ? (int)moment : count_steps(writer, 1);

    if (number < 0)
        return number;
    if (writer->latest && writer->latest->unwritten > 0)
        write_summary(writer, writer->latest, NULL, false);
    move_to(writer, moment);

    Step step = {(unsigned)number, command->role, .in_a_row = in_a_row, .began = writer->now,
                 .last = writer->now};
    if ((writer->begun = write_summary(writer, &step, command->line, false)) < 0) {
        count_steps(writer, -1);
        return (int)writer->begun;
    }
    writer->latest = g_memdup2(&step, sizeof step);
    g_hash_table_insert(writer->steps, GINT_TO_POINTER(number), writer->latest);
    set_command(writer, writer->latest, command);
    return number;
}

int log_writer_step(LogWriter *writer, const RunCommand *command, bool opens)
{
    void *number = g_hash_table_lookup(writer->by_command, GSIZE_TO_POINTER(command->id));
    Step *step = step_of(writer, GPOINTER_TO_UINT(number));

    /* The summaries are bounded with the log. */
    if (writer->latest && writer->length > writer->limit)
        return (int)(step ?: writer->latest)->number;
    if (!step || step->command != command->id || step->began.moment < writer->cut)
        return begin_step(writer, command, 0);
    if (step->serial != command->serial)
        rename_step(writer, step, command);
    if (step->role == COMMAND_WHOLE)
        return (int)step->number;
    if (step != writer->latest || writer->now.time - step->last.time > QUIET)
        return begin_step(writer, command, 0);
    if (step->role == COMMAND_SHELL && opens && step->in_a_row < MOST_IN_A_ROW)
        return begin_step(writer, command, step->in_a_row + 1);
    return (int)step->number;
}

bool log_writer_goes_on(const LogWriter *writer, unsigned number)
{
    const Step *step = step_of(writer, number);

    return step && step->began.moment >= writer->cut;
}

bool log_writer_take_over(LogWriter *writer, unsigned number, const RunCommand *command)
{
    Step *step = step_of(writer, number);

    if (!log_writer_goes_on(writer, number) || step->role != COMMAND_SHELL)
        return false;
    if (command->role == COMMAND_WHOLE && step->files <= 1)
        rename_step(writer, step, command);
    return true;
}

static bool is_notable(const char *path, const LogRecord *record)
{
    mode_t mode = record->version.mode;

    return notable_find(path, mode, false, record->name) || notable_find(path, mode, true, NULL);
}

/* A directory's rename may move notable files, and a hard link's other name may be one. */
static bool deserves_reserve(const LogRecord *record)
{
    const LogVersion *version = &record->version;

    return record->kind == LOG_REF ||
           (S_ISDIR(version->mode) ? *record->from : version->links > 1) ||
           is_notable(record->path, record) || is_notable(record->from, record);
}

void log_writer_add(LogWriter *writer, LogRecord *record)
{
    const LogVersion *version = &record->version;
    const LogContent *content = &version->content;
    Step *step = step_of(writer, record->step);

    record->from = record->from ?: "";
    writer->is_notable |= writer->length > writer->limit && deserves_reserve(record);
    if (step)
        step->last = writer->now;
    frame_add(writer->frame, FRAME_RECORD, (guint64)record->kind, writer->now.moment,
              writer->now.time, (guint64)record->step, (guint64)record->flags, (guint64)record->top,
              record->path, record->from, (guint64)version->mode, version->device, version->inode,
              version->links, version->size, version->mtime, version->entries, version->target,
              (guint64)content->place, content->file, content->offset, content->skipped,
              content->checksum, content->linked_in, (guint64)content->error, record->name,
              record->old, record->new);
}

int log_writer_flush(LogWriter *writer, bool must)
{
    guint64 limit = writer->limit + (writer->is_notable ? RESERVE : 0);
    gint64 start = writer->length > limit && !must ? -EDQUOT : log_writer_dir(writer);
    size_t size = writer->frame->len;

    if (start >= 0 && size > 0)
        start = frame_write(writer->frame, writer->log, writer->run, LOG_FILE);
    g_string_truncate(writer->frame, 0);
    writer->is_notable = false;
    if (start < 0 || size == 0)
        return (int)MIN(start, 0);
    writer->announced = writer->announced < 0 ? start : writer->announced;
    writer->length = (guint64)start + size;
    return 0;
}

void log_writer_announce(LogWriter *writer)
{
    writer->announced = -1;
}

void log_writer_cancel(LogWriter *writer)
{
    g_string_truncate(writer->frame, 0);
    if (writer->announced >= 0 && ftruncate(writer->log, writer->announced) == 0)
        writer->length = (guint64)writer->announced;
    if (writer->begun >= 0 && ftruncate(writer->summaries, writer->begun) == 0) {
        count_steps(writer, -1);
        g_hash_table_remove(writer->steps, GUINT_TO_POINTER(writer->latest->number));
        writer->latest = NULL;
    }
}

/* A symlink takes no disk block. */
void log_writer_mark_incomplete(LogWriter *writer)
{
    g_autofree char *name = g_strdup_printf(LOG_INCOMPLETE, writer->run);

    writer->is_incomplete = writer->is_incomplete || symlinkat("-", writer->dir, name) == 0;
}

static void name_path(Step *step, LogTouch touch)
{
    size_t slot = LOG_STEP_PATHS;

    for (size_t i = LOG_STEP_PATHS; i-- > 0;)
        if (!step->named[i].path)
            slot = i;
    for (size_t i = LOG_STEP_PATHS; i-- > 0 && slot == LOG_STEP_PATHS;)
        if (step->named[i].is_minor && !touch.is_minor)
            slot = i;
    if (slot == LOG_STEP_PATHS)
        return;
    g_free(step->named[slot].path);
    step->named[slot].path = g_strdup(touch.path);
    step->named[slot].is_minor = touch.is_minor;
}

void log_writer_touch(LogWriter *writer, unsigned number, LogTouch touch)
{
    void *key = GSIZE_TO_POINTER(XXH3_64bits_withSeed(touch.path, strlen(touch.path), number));
    Step *step = step_of(writer, number);
    void *was_there;

    if (!step)
        return;
    if (g_hash_table_size(writer->touched) > MOST_TOUCHED)
        g_hash_table_remove_all(writer->touched);
    if (!g_hash_table_lookup_extended(writer->touched, key, NULL, &was_there)) {
        g_hash_table_insert(writer->touched, key, GINT_TO_POINTER(touch.was_there));
        step->files += touch.is_file;
        step->refs += touch.is_ref;
        name_path(step, touch);
    } else if (!was_there && !touch.is_there) {
        /* It was only a temporary file. */
        g_hash_table_remove(writer->touched, key);
        step->files -= touch.is_file && step->files > 0;
        step->refs -= touch.is_ref && step->refs > 0;
        for (size_t i = 0; i < LOG_STEP_PATHS; i++)
            if (g_strcmp0(step->named[i].path, touch.path) == 0)
                g_clear_pointer(&step->named[i].path, g_free);
    } else {
        return;
    }
    if (++step->unwritten > (step->files + step->refs) / SUMMARY_PRECISION &&
        step != writer->latest)
        write_summary(writer, step, NULL, false);
}
