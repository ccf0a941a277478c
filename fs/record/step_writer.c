#include "fs/record/step_writer.h"

#include <fcntl.h>
#include <linux/magic.h>
#include <signal.h>
#include <stdio.h>
#include <sys/vfs.h>

#include "fs/record/format.h"
#include "policy/base/file.h"
#include "policy/base/open.h"

#define QUIET_MICROSECONDS (5 * G_TIME_SPAN_SECOND)

#define MOST_STEPS 4096U
#define STEP_OVERHEAD ((guint64)4096)

/*
 * Measuring all steps takes milliseconds. So a run first writes this part of the limit unmeasured,
 * and later measures whenever it has written the second, since another run may be saving too.
 */
#define FIRST_ALLOWANCE 4096
#define LATER_ALLOWANCE 16

/* Saved versions leave the first part of the limit free, and large ones the second. */
#define KEPT_FOR_LOG 16
#define KEPT_FOR_SMALL_FILES 8

struct StepWriter {
    Fd dir, moments;
    GString *header;
    guint64 limit;
    guint64 allowance; /* what may be written before the next measurement */

    StepId step;
    Fd step_dir, log, data;
    int error;      /* why the step can record no more, or 0 */
    char *last_log; /* of the run's latest step that has records, or NULL */
    bool has_gap;   /* changes went unrecorded, and no log is marked for that yet */
    gint64 last_change;
    guint64 size;
    off_t header_end, log_end, flushed_from, data_end;
    unsigned files;
    GString *pending;
    Fd linked; /* holds a lease on the latest of `files` until it has left the workspace */
};

StepWriter *step_writer_new(Fd dir, unsigned run, guint64 limit)
{
    StepWriter *writer = g_new0(StepWriter, 1);

    writer->dir = dir;
    writer->moments = writer->step_dir = writer->log = writer->data = writer->linked = -1;
    writer->header = g_string_new(NULL);
    writer->limit = limit;
    writer->allowance = limit / FIRST_ALLOWANCE;
    writer->step.run = run;
    writer->pending = g_string_new(NULL);
    return writer;
}

void step_writer_free(StepWriter *writer)
{
    step_writer_end(writer);
    fd_clear(&writer->dir);
    fd_clear(&writer->moments);
    g_string_free(writer->pending, TRUE);
    g_string_free(writer->header, TRUE);
    g_free(writer->last_log);
    g_free(writer);
}

/* Keeps the newest steps that leave room for `needed` more. Returns what they take. */
static guint64 drop_oldest(const StepWriter *writer, guint64 needed)
{
    g_autoptr(GArray) steps = steps_list(writer->dir);
    guint64 used = writer->size, room = writer->limit - needed;
    bool full = false;

    for (guint kept = 1; kept <= steps->len; kept++) {
        const StepId *step = &g_array_index(steps, StepId, steps->len - kept);

        if (step->run == writer->step.run && step->moment == writer->step.moment &&
            step->number == writer->step.number)
            continue;

        guint64 size = full ? 0 : step_size(writer->dir, step) + STEP_OVERHEAD;
        full |= kept > MOST_STEPS || used + size > room;
        if (full)
            step_drop(writer->dir, step);
        else
            used += size;
    }
    return used;
}

/* `spare` is the part of the limit that this must leave free. */
static int reserve(StepWriter *writer, guint64 size, guint64 spare)
{
    if (size > writer->limit - spare || writer->size > writer->limit - spare - size)
        return -EDQUOT;
    if (size > writer->allowance) {
        guint64 wanted = MAX(size, writer->limit / LATER_ALLOWANCE);

        writer->allowance = MIN(wanted, writer->limit - drop_oldest(writer, wanted));
    }
    writer->allowance -= MIN(size, writer->allowance);
    writer->size += size;
    return 0;
}

void step_writer_add_rule(StepWriter *writer, const char *verb, const char *value)
{
    record_add(writer->header, STEP_RULE, "sss", NULL, verb, value);
    if (writer->log >= 0) {
        record_add(writer->pending, STEP_RULE, "sss", NULL, verb, value);
        step_writer_flush(writer);
    }
}

GString *step_writer_pending(StepWriter *writer)
{
    return writer->pending;
}

int step_writer_flush(StepWriter *writer)
{
    GString *pending = writer->pending;
    int result = writer->log < 0 ? -EBADF : writer->error;

    writer->flushed_from = writer->log_end;
    if (result == 0 && pending->len > 0 && (result = reserve(writer, pending->len, 0)) == 0)
        result = record_write(writer->log, pending) ? 0 : -errno;
    if (result == 0)
        writer->log_end += (off_t)pending->len;
    else if (writer->log >= 0 && !writer->error)
        fchmod(writer->log, STEP_LOG_INCOMPLETE);
    writer->error = writer->error ? writer->error : result;
    g_string_truncate(pending, 0);
    return result;
}

void step_writer_end(StepWriter *writer)
{
    bool is_empty = writer->step_dir >= 0 && writer->log_end == writer->header_end &&
                    (!writer->error || writer->log < 0);

    if (writer->log >= 0 && !is_empty) {
        g_autofree char *name = step_dir_name(&writer->step);

        g_free(writer->last_log);
        writer->last_log = g_build_filename(name, STEP_LOG, NULL);
        writer->has_gap = false;
    }
    record_add(writer->pending, STEP_END, "u", (guint64)g_get_real_time());
    step_writer_flush(writer);
    fd_clear(&writer->log);
    fd_clear(&writer->data);
    fd_clear(&writer->step_dir);
    if (is_empty) {
        step_remove(writer->dir, &writer->step);
        writer->step.number--;
    }
}

/* A run can have several servers, whose steps are numbered together. */
static Fd make_step_dir(StepWriter *writer)
{
    g_autoptr(GArray) steps = steps_list(writer->dir);
    StepId *step = &writer->step;

    for (guint i = 0; i < steps->len; i++)
        if (g_array_index(steps, StepId, i).run == step->run)
            step->number = MAX(step->number, g_array_index(steps, StepId, i).number);
    for (;;) {
        step->number++;

        g_autofree char *name = step_dir_name(step);
        if (mkdirat(writer->dir, name, 0700) == 0)
            return open_beneath(writer->dir, name, O_PATH | O_DIRECTORY, 0);
        if (errno != EEXIST)
            return -errno;
    }
}

static int start_step(StepWriter *writer, gint64 moment)
{
    writer->step.moment = (guint64)moment;
    writer->size = writer->files = 0;
    writer->header_end = writer->log_end = writer->data_end = 0;
    if ((writer->step_dir = make_step_dir(writer)) < 0)
        return writer->step_dir;
    writer->log = open_beneath(writer->step_dir, STEP_LOG, O_WRONLY | O_APPEND | O_CREAT | O_EXCL,
                               writer->has_gap ? STEP_LOG_INCOMPLETE : 0600);
    if (writer->log < 0)
        return writer->log;
    writer->error = reserve(writer, STEP_OVERHEAD, 0);
    record_add(writer->pending, STEP_BEGIN, "uu", (guint64)STEP_FORMAT, (guint64)g_get_real_time());
    g_string_append(writer->pending, writer->header->str);

    int result = step_writer_flush(writer);
    writer->header_end = writer->log_end;
    return result;
}

static gint64 turn(StepWriter *writer)
{
    gint64 now = g_get_monotonic_time();
    bool was_quiet = writer->step.moment == 0 || now - writer->last_change > QUIET_MICROSECONDS;

    writer->last_change = now;
    if (writer->moments < 0 && (writer->moments = steps_open_moments(writer->dir)) < 0)
        return writer->moments;

    gint64 moment = was_quiet ? steps_cut(writer->moments, &(StepMoment){0})
                              : lseek(writer->moments, 0, SEEK_END);
    if (moment < 0)
        return was_quiet ? moment : -errno;
    if ((guint64)moment != writer->step.moment) {
        step_writer_end(writer);
        writer->error = start_step(writer, moment);
    }
    return writer->error ? writer->error : (gint64)writer->step.moment;
}

/* A change for which no step could be started counts against the one before, or else the next. */
static void mark_gap(StepWriter *writer)
{
    if (writer->log >= 0)
        fchmod(writer->log, STEP_LOG_INCOMPLETE);
    writer->has_gap = writer->log >= 0 || !writer->last_log ||
                      fchmodat(writer->dir, writer->last_log, STEP_LOG_INCOMPLETE, 0) < 0;
}

gint64 step_writer_turn(StepWriter *writer)
{
    gint64 moment = turn(writer);

    if (moment < 0 && !writer->has_gap)
        mark_gap(writer);
    return moment;
}

static int copy_to_data(StepWriter *writer, int fd, off_t start, off_t size)
{
    if (writer->data < 0)
        writer->data = open_beneath(writer->step_dir, STEP_DATA, O_WRONLY | O_CREAT, 0600);

    int result = writer->data < 0 ? writer->data
                                  : file_copy(fd, start, writer->data, writer->data_end, size);
    if (result == 0)
        writer->data_end += size;
    return result;
}

static int copy_to_file(const StepWriter *writer, int fd, off_t start, off_t size, const char *name)
{
    g_auto(Fd) copy = open_beneath(writer->step_dir, name, O_WRONLY | O_CREAT | O_EXCL, 0600);
    int result = copy < 0 ? copy : file_copy(fd, start, copy, 0, size);

    fd_clear(&copy);
    if (result < 0)
        unlinkat(writer->step_dir, name, 0);
    return result;
}

/*
 * The kernel grants this lease only if no process has the file open or mapped for writing, and
 * holds up any that comes later. The signal for that is one which is ignored by default. On NFS
 * the unlink itself would wait for the lease, until that is broken after 45 seconds.
 */
static bool link_unless_written(const StepWriter *writer, int fd, const char *name)
{
    struct statfs fs;

    return fstatfs(fd, &fs) == 0 && fs.f_type != NFS_SUPER_MAGIC &&
           fcntl(fd, F_SETSIG, SIGURG) == 0 && fcntl(fd, F_SETLEASE, F_RDLCK) == 0 &&
           linkat(AT_FDCWD, fd_path(fd).text, writer->step_dir, name, AT_SYMLINK_FOLLOW) == 0;
}

int step_writer_keep(StepWriter *writer, Fd *fd, const Stamp *stamp, off_t start, bool is_leaving,
                     char **field)
{
    off_t size = (off_t)stamp->size - start;
    bool is_small = size <= STEP_SMALL_FILE;
    guint64 spare = writer->limit / (is_small ? KEPT_FOR_LOG : KEPT_FOR_SMALL_FILES);
    int result = writer->error ? writer->error : reserve(writer, size, spare);
    char place[64];

    if (result < 0)
        return result;
    g_snprintf(place, sizeof place, "%" G_GINT64_FORMAT,
               is_small ? (gint64)writer->data_end : ++writer->files);
    if (is_small)
        result = copy_to_data(writer, *fd, start, size);
    else if (is_leaving && (stamp->mode & S_IRUSR) && link_unless_written(writer, *fd, place))
        writer->linked = g_steal_fd(fd);
    else
        result = copy_to_file(writer, *fd, start, size, place);
    if (result == 0 && start > 0)
        g_snprintf(strchr(place, '\0'), sizeof place / 2, "%c%" G_GINT64_FORMAT, CONTENT_FROM,
                   (gint64)start);
    if (result == 0)
        *field = g_strdup_printf("%c%s", is_small ? CONTENT_IN_DATA : CONTENT_IN_FILE, place);
    return result;
}

void step_writer_outcome(StepWriter *writer, bool made)
{
    g_auto(Fd) linked = g_steal_fd(&writer->linked);

    if (!made && writer->log_end > writer->flushed_from &&
        ftruncate(writer->log, writer->flushed_from) == 0)
        writer->log_end = writer->flushed_from;
    if (linked < 0 || (made && fcntl(linked, F_GETLEASE) == F_RDLCK))
        return;

    /* The file has kept its name, or a writer is waiting for it. */
    g_autofree char *name = g_strdup_printf("%u", writer->files);
    unlinkat(writer->step_dir, name, 0);
    if (made)
        copy_to_file(writer, linked, 0, lseek(linked, 0, SEEK_END), name);
}
