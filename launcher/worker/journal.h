/* Reading a run's journal. */
#pragma once

#include <json.h>

#include "fs/history/log.h"
#include "launcher/store/runs.h"

/* Paths are absolute. Strings are never NULL; one that does not apply is empty. */
typedef struct {
    char kind;          /* a RecordKind */
    mode_t mode;        /* of what is at `path`, or was for a removal; 0 when unknown */
    mode_t mode_before; /* of what it replaced; 0 for nothing */
    const char *path;
    const char *from;
    const char *detail;
    gint64 time;   /* in microseconds; never before that of the run's previous change */
    guint64 file;  /* the same for all hard links to one file */
    guint64 links; /* how many it had */
} HistoryChange;

/* Equal refusals, folded. Likewise. */
typedef struct {
    const char *op;
    const char *subject;
    const char *rule;
    const char *origin;
    const char *detail;
    const char *remedy;
    const char *from; /* of a rename or link to `subject` */
    gint64 time;      /* of the first */
    guint64 count;
} HistoryRefusal;

/* A signature or a push that the broker made for the run. */
typedef struct {
    const char *op; /* "signed" or "pushed" */
    const char *subject;
    const char *detail;
    gint64 time;
} HistoryBrokered;

typedef struct {
    unsigned number;
    gint64 started;
    int status; /* -1 when it has not ended, or wsfs was killed */
    bool live;
    LogLengths lengths;      /* for log_run_read() */
    GPtrArray *command;      /* of const char * */
    GPtrArray *native;       /* of const char * */
    GArray *changes;         /* of HistoryChange, in order */
    GPtrArray *refusals;     /* of HistoryRefusal, by first occurrence */
    GArray *brokered;        /* of HistoryBrokered, in order */
    GPtrArray *change_gaps;  /* of char *: sentences on what the journal lacks */
    GPtrArray *refusal_gaps; /* likewise */
    char *content;           /* backs the strings */
} HistoryRun;

/* Never fails: what cannot be read is a gap. A journal that has gone reads as empty. */
HistoryRun *history_read(const Workspace *workspace, unsigned number);
void history_run_free(HistoryRun *run);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(HistoryRun, history_run_free)

/* The time of the run's last change; 0 for none. */
gint64 history_last_change(const HistoryRun *run);

/* A path relative to the project if it lies there ("." for its top), and else as it is. */
const char *history_short_path(const char *path, const char *project);

/* What was refused, as "PATH" or "FROM -> PATH", to start a line with. */
GString *history_refusal_subject(const HistoryRefusal *refusal, const char *project);

/* A run's number, time, outcome and command: as a line, and as an object. */
void output_run(const HistoryRun *run);
json_object *output_run_json(const HistoryRun *run);
