/* Reads a workspace's history from the store. What cannot be read shows as damage or as a gap. */
#pragma once

#include "launcher/worker/history/playback.h"
#include "launcher/worker/history/timeline.h"

/* With a run's number, it has that run alone. `workspace` must outlive it. */
Timeline *load_timeline(const Workspace *workspace, unsigned only, GError **error);

/* The records of one run, whatever their source. */
typedef struct {
    const Timeline *timeline;
    const Run *run;
    const LogRecord *record; /* the current one; NULL at the end */
    unsigned number;         /* of that record, from 1 */
    const char *damage;      /* at the end: why some are missing, or NULL */

    LogReader *reader;
    struct Converted *converted; /* for an earlier wsfs: a step's records */
    guint next_step, next_record;
} Records;

/* Moves to the first record. */
void records_open(Records *records, const Timeline *timeline, const Run *run);
void records_next(Records *records);
void records_clear(Records *records);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Records, records_clear)

/* Every record of every run, those of steps in the order of their times. False if some
 * cannot be read. */
bool records_visit(const Timeline *timeline, void (*visit)(const LogRecord *, void *), void *data);

typedef enum {
    LOAD_ALONE,       /* only the runs that the choice has steps of */
    LOAD_WITH_OTHERS, /* and all that has happened since, for whoever goes on to the disk */
} LoadScope;

/* Replays the choice. It stops after `limit` records, and then sets Playback.is_cut_short. */
Playback *load_playback(const Timeline *timeline, const Choice *choice, LoadScope scope,
                        guint64 limit);
