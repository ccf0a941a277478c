/* A workspace's steps and checkpoints in their order, and which steps have been taken back. */
#pragma once

#include "fs/record/steps.h"
#include "launcher/history/history.h"
#include "policy/base/stamp.h"
#include "policy/git/layout.h"

#define TIMELINE_LABEL_LIMIT 200

/* The id of a checkpoint, from its moment. */
#define CHECKPOINT_ID "@%" G_GUINT64_FORMAT

typedef struct Step Step;

/* One of StepRecordKind. Strings are never NULL. */
typedef struct {
    char kind;
    gint64 time;
    Stamp stamp;
    const char *flags;
    const char *path;       /* or the name of a ref, or the verb of a rule */
    const char *more, *new; /* the field after that, and a ref's new value */
    const Step *step;
} StepRecord;

struct Step {
    StepId id;
    bool is_reversal; /* `undo` or `redo` made it */
    GArray *flips;    /* of guint64: the moments at which it was taken back, and put back */

    /* From timeline_read_step(). */
    gint64 time;
    GArray *records; /* of StepRecord */
    const char *gap; /* why records are missing, or NULL */
    bool is_open;    /* its run may add to it */
    char *content;
};

typedef struct {
    guint64 moment;
    gint64 time;
    const char *label;
    unsigned run; /* that asked for it from inside, or 0 */
} Checkpoint;

/* A run of `undo` or `redo`. */
typedef struct {
    const char *kind; /* one of the REVERSAL_ words */
    unsigned run;
    guint64 begin, end; /* moments; `end` is 0 if it was killed */
    guint64 target;
    bool left_files; /* it kept some that others had changed */
} Reversal;

typedef struct {
    const Workspace *workspace;
    GitLayout *git;      /* or NULL, also once the repository has gone */
    Fd dir;              /* or -1 while nothing has been saved */
    GPtrArray *steps;    /* of Step, oldest first */
    GArray *checkpoints; /* of Checkpoint, likewise */
    GArray *reversals;   /* of Reversal, likewise */
    guint64 dropped;     /* the moment of the last step that had to go, or 0 */
    char *content;
} Timeline;

/* The workspace's `undo` directory, which is made if need be. */
Fd timeline_open_dir(const Workspace *workspace, GError **error);

/* Ends the current step of every run, live ones too. It is in force when this returns. */
bool timeline_cut(const Workspace *workspace, const StepMoment *moment, GError **error);

/* `run` is the one that asks from inside, or 0. */
bool history_checkpoint(const Workspace *workspace, const char *label, unsigned run,
                        GError **error);

/* `workspace` must outlive it. */
Timeline *timeline_new(const Workspace *workspace, GError **error);
void timeline_free(Timeline *timeline);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Timeline, timeline_free)

/* Reads the log once. What cannot be read is a gap. */
void timeline_read_step(const Timeline *timeline, Step *step);

/* Whether `later` may have changes that what has been read of `timeline` lacks. */
bool timeline_is_behind(const Timeline *timeline, const Timeline *later);

/* A run's own step that has not been taken back. */
static inline bool step_stands(const Step *step)
{
    return !step->is_reversal && step->flips->len % 2 == 0;
}

/* Takes out the changes that `undo` or `redo` made, or has taken back. */
void timeline_drop_reversed(const Timeline *timeline, HistoryRun *run);

/* Whether the path is one of git's own, in any repository. */
bool timeline_is_gits(const Timeline *timeline, const char *path);

/* How many of the file's first bytes the record's saved version leaves out. */
off_t timeline_content_start(const StepRecord *record);

/* Opens the saved version that the record names, of which *offset is the start. */
Fd timeline_open_content(const Timeline *timeline, const StepRecord *record, off_t *offset);
