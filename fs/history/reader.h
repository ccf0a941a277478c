/*
 * Reads what log.h describes, for confined processes only. Nothing here writes. `dir` is the
 * workspace's `history` directory, or negative if it has none.
 */
#pragma once

#include "fs/history/log.h"

typedef struct {
    unsigned number;
    bool is_live;
    GPtrArray *steps;   /* of LogStep, by number */
    guint64 log_length; /* the log is known to have had so many bytes */
    guint64 summarized; /* the changes in so many of them have been made, as a summary says */
    bool is_incomplete; /* changes went unrecorded: the disk was full, or the log at its limit */
    const char *damage; /* such as "its list of steps is damaged", or NULL */
} LogRun;

/* Reads no log. `ended` is from the run's journal, and zero if that has no end. Never NULL. */
LogRun *log_run_read(int dir, unsigned number, LogLengths ended, bool is_live);
void log_run_free(LogRun *run);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(LogRun, log_run_free)

/* Whether the steps of these LogRun, and so their records, can be put in order. */
bool log_clock_is_sound(int dir, const GPtrArray *runs);

typedef struct LogReader LogReader;

/* Reads the changes that the run has made by now, in constant memory. Never NULL. */
LogReader *log_reader_new(int dir, const LogRun *run);
void log_reader_free(LogReader *reader);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(LogReader, log_reader_free)

/* NULL at the end, and at damage. The record lasts until the next call. */
const LogRecord *log_reader_next(LogReader *reader);

/* After the last record: why there are no more, such as "its log is cut short"; or NULL. */
const char *log_reader_damage(const LogReader *reader);

typedef struct {
    LogTime at;
    char *label;
    unsigned run; /* that asked for it from inside, or 0 for the user */
} LogCheckpoint;

/*
 * Of LogCheckpoint, oldest first. `workspace` is the directory that holds `history`. Sets *damage
 * if some cannot be read.
 */
GArray *log_checkpoints(int workspace, const char **damage);

/* The user's latest with that label, or else the latest from inside; or NULL. */
const LogCheckpoint *log_checkpoint_find(const GArray *checkpoints, const char *label);
