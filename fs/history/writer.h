/*
 * Writes one run's log, and the summaries of its steps. Several processes may each have one for
 * the same run. The caller serialises its use, and locks it for all but making and freeing it.
 */
#pragma once

#include "fs/history/command.h"
#include "fs/history/log.h"

typedef struct LogWriter LogWriter;

/* Borrows the `history` directory. Past `limit` bytes the log takes only what matters most. */
LogWriter *log_writer_new(int dir, unsigned run, guint64 limit);

/* Ends the steps. */
void log_writer_free(LogWriter *writer);

/* Takes the lock that the workspace's runs share. */
void log_writer_lock(LogWriter *writer);
void log_writer_unlock(LogWriter *writer);

/* The present moment, which needs no lock on the workspace; and the one that was last read. */
guint64 log_writer_moment(LogWriter *writer);
guint64 log_writer_now(const LogWriter *writer);

/* The run's own directory, which is made if need be; or a negative errno. It is borrowed. */
int log_writer_dir(LogWriter *writer);

/*
 * The number of the step that the command is at, which begins if need be; or a negative errno.
 * `opens` is for a change to any file but one that is being written.
 */
int log_writer_step(LogWriter *writer, const RunCommand *command, bool opens);

/*
 * Some shells open the file for `command >file` themselves. If `step` is such a shell's, the
 * command takes it over where that is all it has done. Returns whether it is such a shell's.
 */
bool log_writer_take_over(LogWriter *writer, unsigned step, const RunCommand *command);

/* Whether no checkpoint has ended the step. */
bool log_writer_goes_on(const LogWriter *writer, unsigned step);

/* Sets the time, and adds the record to those that the next flush writes as one. */
void log_writer_add(LogWriter *writer, LogRecord *record);

/* Returns 0 or a negative errno. With `must`, the limit does not count. */
int log_writer_flush(LogWriter *writer, bool must);

/* What is flushed from here on announces a change. If that is not made, cancel it and its step. */
void log_writer_announce(LogWriter *writer);
void log_writer_cancel(LogWriter *writer);

/* A change is made that the log lacks. */
void log_writer_mark_incomplete(LogWriter *writer);

/* For the summary: a step has changed what is at `path`. A minor path is named last. */
typedef struct {
    const char *path;
    bool was_there, is_there;
    bool is_file, is_ref, is_minor;
} LogTouch;

void log_writer_touch(LogWriter *writer, unsigned step, LogTouch touch);
