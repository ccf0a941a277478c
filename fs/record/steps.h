/*
 * What is stored for undo, in a workspace's `undo` directory:
 *
 *     moments              a record for each checkpoint, undo and redo, and each cut that a run
 * made dropped              a symlink that reads the moment of the last step that had to go
 *     MOMENT-RUN.NUMBER/   one step
 *         log              what the step changed. A record is written before its change is made
 *         data             the saved versions of small files, end to end
 *         1, 2, ...        those of large ones
 *
 * A moment is a length of `moments`. That orders the steps of all runs without a clock, and a
 * server learns of a checkpoint from the length alone. Records have the journal's syntax.
 */
#pragma once

#include "policy/base/fd.h"
#include "policy/base/stamp.h"

#define STEP_FORMAT 1
#define STEP_DIR "undo"
#define STEP_MOMENTS "moments"
#define STEP_LOG "log"
#define STEP_DATA "data"

/* Times are in microseconds, but a file's is in nanoseconds. */
typedef enum {
    STEP_MOMENT = 'M', /* in `moments`: format, time, and the fields of StepMoment */

    STEP_BEGIN = 'B', /* format, time */
    STEP_RULE =
        'P', /* nothing, then verb and value of a rule that gave the run more than the default */
    STEP_END = 'E', /* time. Without it, the last change may not have been made */

    STEP_REF = 'f',      /* time, name, old value, new value */
    STEP_EXCLUDED = 'u', /* time, path: changes there are not saved */

    /* Time, mode, inode, size, mtime, link count, flags, path, and one more field. */
    STEP_CREATE = 'c',     /* only the type is known yet */
    STEP_LINK = 'l',       /* the other name, unless that is not saved */
    STEP_WRITE = 'w',      /* content. The path is empty if the name has gone */
    STEP_ATTRIBUTES = 'a', /* nothing */
    STEP_REMOVE = 'd',     /* content */
    STEP_RENAME = 'r',     /* the old name; what it replaces has a STEP_REMOVE first */
    STEP_EXCHANGE = 'x',   /* the same, after a STEP_ATTRIBUTES for the other file */
    STEP_SETTLED = 's',    /* nothing. The only one that describes a file after a change */
} StepRecordKind;

/* How a content field starts. It is empty if an earlier record of the step says enough. */
#define CONTENT_PREFIX '='  /* the old content is still the start of the file */
#define CONTENT_IN_DATA '@' /* at this offset */
#define CONTENT_IN_FILE '#' /* of this name */
#define CONTENT_FROM '+'    /* follows either of those: only what comes after this many bytes */
#define CONTENT_TARGET '>'  /* a symlink's */
#define CONTENT_LOST '!'    /* for this errno */

/* While a file is being written, a STEP_WRITE comes at least so often. */
#define STEP_WRITE_INTERVAL G_TIME_SPAN_SECOND

/* The letters in a flags field. */
#define FLAG_HELD "h"
#define FLAG_INDEX "i"    /* git's own: a digest of the entries stands in for the inode */
#define FLAG_ADDITIVE "a" /* an object or reflog, which undo only ever puts back */

/* A log that lacks records is marked by its mode, which needs no space on the disk. */
#define STEP_LOG_INCOMPLETE 0400

typedef struct {
    guint64 moment;
    unsigned run, number;
} StepId;

/* Appends one of the records that describe a file. */
void step_add_file(GString *out, StepRecordKind kind, gint64 time, const Stamp *stamp,
                   const char *flags, const char *path, const char *more);

char *step_dir_name(const StepId *step);

/* Of StepId, oldest first. `dir` is the `undo` directory, as below. */
GArray *steps_list(int dir);

/* The space that a step takes. */
guint64 step_size(int dir, const StepId *step);
void step_remove(int dir, const StepId *step);

/* The same for one that has to make room. */
void step_drop(int dir, const StepId *step);
guint64 steps_dropped(int dir);

Fd steps_open_moments(int dir);

/* The kinds of a moment, besides the empty one of a run's own cut. */
#define MOMENT_CHECKPOINT "checkpoint"
#define REVERSAL_UNDO "undo" /* `run` begins to go back to `target` */
#define REVERSAL_PART "part" /* the same, for some paths */
#define REVERSAL_REDO "redo"
#define MOMENT_END "end" /* it has ended; with a label, it has left some files as they were */

typedef struct {
    const char *kind, *label; /* or NULL */
    unsigned run;
    guint64 target;
} StepMoment;

/* Ends the current step of every run. Returns the new moment, or a negative errno. */
gint64 steps_cut(int moments, const StepMoment *moment);
