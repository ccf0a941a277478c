/*
 * Puts changes on record, with whatever they are about to destroy. Thread-safe.
 *
 * A file is saved unless it is exactly as the same step has left it at the same moment. The saver's
 * lock and the workspace's are held from a record to the end of its system call, so the log has the
 * order of the disk and only its last change can be in doubt. Writes that need no new record take
 * neither for that long, and run side by side.
 */
#pragma once

#include <pthread.h>

#include "fs/history/command.h"
#include "fs/history/extent.h"
#include "fs/history/log.h"

/* One end of a change. */
typedef struct {
    const char *path; /* "" if the file has lost its name */
    PathExtent extent;
    int dir; /* the file is `name` in `dir`, unless `fd` is on it */
    const char *name;
    int fd;
    bool is_new;       /* the change fails if anything is there */
    struct stat st;    /* the saver looks, once it has the lock; zero if nothing is there */
    guint64 entries;   /* see LogVersion */
    bool is_in_use;    /* it is open, or keeps a name that is not on record */
    bool becomes_held; /* see LOG_HOLD */
} SaveEnd;

typedef struct {
    LogKind kind; /* LOG_REF for a change of nothing but `refs`. A create or rename may replace */
    mode_t type;  /* of what is created */
    SaveEnd at, from;
    off_t offset;    /* from which a write may change the content; -1 if it only appends */
    bool stays_open; /* saver_close() will follow */
    const char *detail;
    GPtrArray *refs; /* of GitRefMove, or NULL */
    RunCommand *command;

    /* The saver's own. */
    unsigned step;
    bool is_skipped, has_linked;
} SaveChange;

typedef struct Saver Saver;

/* With this limit nothing is pruned, and no change is made unless it is saved. */
#define SAVER_EVERYTHING G_MAXUINT64

/* Takes over `dir`, the `history` directory, and `extent`. `line` names what no process does. */
Saver *saver_new(Fd dir, unsigned run, guint64 limit, Extent *extent, const char *line);

/* Ends the steps. Any change after it waits for ever. */
void saver_finish(Saver *saver);
void saver_free(Saver *saver);

Extent *saver_extent(const Saver *saver);

/* It is recursive. While it is held, no other change begins. */
pthread_mutex_t *saver_lock(Saver *saver);

/*
 * Returns 0, and saver_commit() must follow; or why an original could not be saved, and the change
 * must not be made.
 */
int saver_begin(Saver *saver, SaveChange *change);

/* If the change was made, `after` is the file that it has left at `at.path`, if any. */
void saver_commit(Saver *saver, SaveChange *change, bool made, const struct stat *after);

bool saver_is_being_written(Saver *saver, const struct stat *st);

/*
 * Whether a write to an open file is covered by the records so far. If so, saver_continued() must
 * follow. A file's mode is 0 where only its device and inode are known.
 */
bool saver_continues(Saver *saver, const struct stat *before, off_t offset,
                     const RunCommand *command);
void saver_continued(Saver *saver, const struct stat *after);

/* The file has been closed. With `is_late`, its filesystem has only now set its time. */
void saver_close(Saver *saver, const SaveEnd *file, bool is_late);

/* Waits until a file is being written, and a little more. Then it logs the results that are due. */
void saver_tell_results(Saver *saver);

/* Git has refreshed its index, which is no change. */
void saver_refreshed(Saver *saver, const struct stat *before, const struct stat *after);

/* For undo: a LOG_NOTE, and a LOG_REF for a ref that it has had moved. 0, or a negative errno. */
int saver_note(Saver *saver, const char *text);
int saver_ref(Saver *saver, const char *repository, const char *name, const char *old,
              const char *new);
