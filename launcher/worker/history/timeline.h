/* A workspace's runs, steps and checkpoints in their order, and which steps have been taken back.
 */
#pragma once

#include "fs/history/reader.h"
#include "launcher/worker/journal.h"
#include "policy/git/layout.h"

typedef enum {
    SOURCE_LOG,
    SOURCE_STEPS,   /* the `undo` directory of an earlier wsfs; see released.h */
    SOURCE_JOURNAL, /* nothing but the changes that its journal lists */
} Source;

typedef struct {
    HistoryRun *journal;
    LogRun *log; /* its steps, whatever the source */
    Source source;
    GPtrArray *steps; /* of Step, by number */

    /* For a run of `undo` or `redo`. */
    GPtrArray *choices; /* of Choice: what it was to take back; else empty */
    LogTime began;
    bool is_redo, has_ended;
    bool is_reversed; /* a later one has taken it back in turn */
} Run;

typedef struct {
    const LogStep *log;
    Run *run;
    const Run *undone_by; /* or NULL */
    LogTime undone_from;
} Step;

/* What is to be taken back, or shown. */
typedef struct {
    LogTime since;
    GHashTable *steps;     /* of Step: what these did from `since` on, */
    GHashTable *reversals; /* of Run: and all that these runs of undo or redo did, */
    GStrv names;           /* to these real paths and refs, or with NULL to any */
    bool has_undone;       /* also what other undos have taken back */
} Choice;

typedef struct {
    const Workspace *workspace;
    Fd dir, history;     /* the workspace's directory and that of its logs; or negative */
    GitLayout *git;      /* or NULL, also once the repository has gone */
    GPtrArray *runs;     /* of Run, oldest first */
    GPtrArray *steps;    /* of Step, by when they began */
    GArray *checkpoints; /* of LogCheckpoint, likewise */
    const char *damage;  /* to what no one run owns, or NULL */
} Timeline;

/* The moments of an earlier wsfs have this bit, which puts them first. */
#define TIME_RELEASED (G_GUINT64_CONSTANT(1) << 63)
#define TIME_START ((LogTime){TIME_RELEASED, 0})

int time_compare(LogTime one, LogTime other);

/* See load.h. */
void timeline_free(Timeline *timeline);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Timeline, timeline_free)

/* NULL if there is none. */
Run *timeline_run(const Timeline *timeline, guint64 number);
Step *run_step(const Run *run, guint64 number);

/* "@412" */
char *timeline_checkpoint_id(const LogCheckpoint *checkpoint);

/* Whether the path is one of git's own, in any repository. */
bool timeline_is_gits(const Timeline *timeline, const char *path);

static inline bool run_is_reversal(const Run *run)
{
    return run->choices->len > 0;
}

/* Whether it is a run's own step, of which not all has been taken back. */
bool step_stands(const Step *step);

/* It has no step yet. */
Choice *choice_new(LogTime since);
void choice_free(Choice *choice);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Choice, choice_free)

/* Whether it has the run, or any of its steps. */
bool choice_has_run(const Choice *choice, const Run *run);

/* As text, for the note in an undo's log; with `names` in place of its own. */
char *choice_format(const Timeline *timeline, const Choice *choice, char *const *names);

/* NULL if it is no such text. Steps that are no longer kept are left out. */
Choice *choice_parse(const Timeline *timeline, const char *text);
