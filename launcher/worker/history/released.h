/*
 * What earlier versions of wsfs have stored, in the terms of today's log. The first kept only a
 * journal of each run's changes. The second added a directory `undo`:
 *
 *     moments              a record for each checkpoint, undo and redo; its length was the clock
 *     MOMENT-RUN.NUMBER/   one step, with its `log`, small saved versions in `data`, and large ones
 *                          under a number
 */
#pragma once

#include "fs/history/versions.h"
#include "launcher/worker/history/timeline.h"

#define RELEASED_DIR "undo"

typedef struct Converted {
    GArray *records;       /* of LogRecord */
    GPtrArray *rules;      /* of char *: options, for rights that the log says the run had */
    const char *damage;    /* or NULL */
    GStringChunk *strings; /* backs the records */
} Converted;

void converted_free(Converted *converted);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Converted, converted_free)

/* One step of a run whose source is not SOURCE_LOG. */
Converted *released_read(const Timeline *timeline, const Run *run, const LogStep *step);

/* The same for any bytes as a step's log, which it alters. `git` may be NULL. */
Converted *released_convert_step(char *log, size_t size, const LogStep *step, const GitLayout *git);
Converted *released_convert_journal(const HistoryRun *journal);

/* Gives a step to a run whose summary lacks it. */
LogStep *released_add_step(LogRun *run, unsigned number, LogTime began);

/* Gives the runs that have no log their source, and their LogStep. */
void released_find_steps(Timeline *timeline);

/* Once the timeline has its steps: adds the checkpoints, undos and redos. */
void released_read_moments(Timeline *timeline);

/* As version_open(), for a version that released_has_stored(). */
bool released_has_stored(const LogVersion *version);
VersionState released_open(int workspace, const LogVersion *version, Fd *fd);
