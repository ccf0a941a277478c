/*
 * The log of changes, from which review, diff and undo all work. A workspace's `history` directory
 * has:
 *
 *     clock             grows by a byte whenever a step begins or a checkpoint is made
 *     RUN/log           what the run changed. A record is written before its change is made
 *     RUN/count         is as long as the run has steps
 *     RUN/steps         a summary of each step, so that listing them reads no log
 *     RUN/checkpoints   those that the run has asked for. The user's lie beside `history`
 *     RUN.incomplete    says that the log lacks changes
 *
 * and the saved versions, which space.h describes. Each run appends only to its own files. They
 * consist of frames (frame.h), so a record that is altered, missing or moved shows as damage.
 *
 * The log says nothing of other writers. A replay finds them where a record's version of a file is
 * not the one that the record before it left.
 */
#pragma once

#include <glib.h>
#include <stdbool.h>
#include <sys/stat.h>

#include "policy/base/fd.h"

#define LOG_FORMAT 2
#define LOG_DIR "history"
#define LOG_CLOCK "clock"
#define LOG_FILE "log"
#define LOG_STEPS "steps"
#define LOG_CHECKPOINTS "checkpoints"
#define LOG_INCOMPLETE "%u.incomplete"

/* How many paths a step's summary names. */
#define LOG_STEP_PATHS 4U

/* While a file is being written, it gets a LOG_RESULT and a new LOG_WRITE at least so often. */
#define LOG_WRITE_INTERVAL G_GINT64_CONSTANT(1000000000)

/* A live run writes that result at most so long after that, or after the next moment has begun. */
#define LOG_RESULT_DELAY (LOG_WRITE_INTERVAL / 10)

/* Of a run's files when it ended. Its journal has them, so that a file that is cut short shows. */
typedef struct {
    guint64 log, steps;
} LogLengths;

/*
 * Orders the records of all runs, and checkpoints. `moment` is the length of `clock`. Changes take
 * a lock on that file in turn, and read the time while they have it.
 */
typedef struct {
    guint64 moment;
    gint64 time; /* nanoseconds since 1970; it never goes back within a run */
} LogTime;

typedef enum {
    CONTENT_UNSAVED,  /* not needed, or not wanted: a `no-undo` rule, or the limit */
    CONTENT_IN_PLACE, /* only appended to: these bytes are still the start of the file */
    CONTENT_STORED,   /* in the store, unless it has been pruned since */
    CONTENT_FAILED,   /* it was to be saved, and could not be */
} ContentPlace;

/* Where a version's bytes are. */
typedef struct {
    ContentPlace place;
    const char *file; /* if stored: its path below the `history` directory */
    guint64 offset;   /* in that file */
    guint64 skipped;  /* so many of the version's first bytes stayed in place, and are not stored */
    guint64 checksum; /* of a copy */
    guint64 linked_in; /* for the file itself, not a copy: the inode that `history` had; else 0 */
    int error;         /* if it failed */
} LogContent;

/* What was at a name. */
typedef struct {
    mode_t mode;
    guint64 device, inode, links, size;
    gint64 mtime;
    guint64 entries;    /* of git's index: a digest that a mere refresh leaves alone; else 0 */
    const char *target; /* of a symlink */
    LogContent content; /* of a regular file */
} LogVersion;

typedef enum {
    /*
     * `version` is what is at `path` before the change. Its content is not saved if the same step
     * has left it so at the same moment.
     */
    LOG_WRITE = 'w',      /* the path is empty if the file has lost its name */
    LOG_ATTRIBUTES = 'a', /* mode or times */
    LOG_REMOVE = 'd',     /* also what a rename is about to replace */
    LOG_DROP = 'h',       /* a held version goes, and the view shows the host's again */

    LOG_HOLD = 'H',     /* the next records make a held version of `path`, which had none */
    LOG_CREATE = 'c',   /* only the type of `version` is known yet */
    LOG_LINK = 'l',     /* `version` is the file, and `from` another name of it or "" */
    LOG_RENAME = 'r',   /* `version` is at `from`. A directory takes along all that is in it */
    LOG_EXCHANGE = 'x', /* the same, after a LOG_ATTRIBUTES for the file at `path` */

    /*
     * `version` is what the step has left at `path`. A text file's content is saved too: once the
     * user has edited the file, a merge has no other way to know what the step did.
     */
    LOG_RESULT = 's',

    /*
     * In the repository `path`, the ref `name` went from `old` to `new`; see policy/git/refs for
     * the names and values, which cover the stash and reflogs too.
     */
    LOG_REF = 'f',

    LOG_NOTE = 'n', /* `name` is a text of undo's own, about what this run is taking back */
} LogKind;

typedef enum {
    LOG_HELD = 1 << 0,     /* it is about the held version of the path, not the host's */
    LOG_REBUILT = 1 << 1,  /* it lies where a tool makes things again; reports fold that */
    LOG_EXCLUDED = 1 << 2, /* a rule says not to save it, so undo leaves it alone */
    LOG_ADDITIVE = 1 << 3, /* one of git's objects, which undo only ever puts back */
    LOG_IN_DOUBT = 1 << 4, /* the run was killed, and the change may not have been made */
    LOG_GIT = 1 << 5,      /* it lies in a git directory */
    LOG_ORIGINAL = 1 << 6, /* no run made the content of `version` */
} LogFlags;

/* Strings are never NULL, and last until the next record is read. */
typedef struct {
    LogKind kind;
    LogTime at;
    unsigned run, step; /* step 0 has what an agent writes to its own state outside the workspace */
    unsigned flags;     /* of LogFlags */
    unsigned top;       /* so much of `path` is the directory that is LOG_REBUILT or LOG_EXCLUDED */
    const char *path, *from;
    LogVersion version;
    const char *name, *old, *new; /* for a file, `name` is what the policy said of its content */
} LogRecord;

/*
 * A step is one command of the agent's, or one burst of its own writes. A checkpoint ends all
 * steps, and their commands go on in new ones. Steps overlap in time. The first write to a file
 * after any step has begun, or after a checkpoint, saves the file again, so every path has a
 * version for each such moment.
 */
typedef struct {
    unsigned run, number;
    LogTime began;
    LogTime last;  /* of its last record; the greatest of all if its run is live or was killed */
    char *command; /* the run's text: show it escaped */
    bool is_burst; /* the agent's own writes; `command` is the agent's */
    /* What it changed, as far as that is written down yet. Git's own files do not count. */
    unsigned files, refs;
    GPtrArray *paths; /* of char *: the first few paths and refs, those not LOG_REBUILT first */
} LogStep;
