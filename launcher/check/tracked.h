/* The tracker's state, which tracker.c keeps during the run and tracked.c turns into facts. */
#pragma once

#include "launcher/check/facts.h"

/* A path that the command touched. A stamp whose mode is 0 stands for an absent name. */
typedef struct {
    Stamp found; /* when the command first met it */
    Stamp left;  /* after the command's last change, if `written` */
    Digest digest;
    FactCompare compare; /* of `digest`, which is of the content found */
    unsigned misses;     /* lookups that found nothing, before it was `written` */
    bool examined;       /* the size and times found were asked for */
    bool read;           /* the content found was opened for reading */
    bool written;        /* the command made, emptied, replaced or removed it */
    bool probed;         /* if it was absent: a second run could tell that it is there */
    bool exacting;       /* a directory whose xattrs or ACL mattered, which only ctime covers */
    GPtrArray *listings; /* each one shown, or NULL */
} Tracked;

typedef struct Tracker Tracker;
struct Tracker {
    const Policy *policy;
    int result_fd;
    GVariant *earlier;   /* see tracker_new() */
    bool repeats;        /* this run did as that one did; known once it has ended */
    GMutex lock;         /* guards what follows */
    GHashTable *paths;   /* path to Tracked */
    GHashTable *devices; /* dev_t, as a gint64, to whether stamps are reliable there */
    char *doubt;         /* the first reason to distrust the run */
    char *unsettled;     /* the first reason to trust only a further run; the facts do hold */
};

/* Whether the filesystem moves ctime at every change, by this machine's clock. */
bool tracked_has_true_ctime(int fd);

/* Sleeps until the filesystem's clock has moved on from the stamp's ctime, if it has not yet. */
void tracked_await_tick(const Stamp *stamp);

void tracked_doubt(Tracker *tracker, const char *format, ...) G_GNUC_PRINTF(2, 3);

/* Takes the digest of a regular file whose stamp may miss a change, and says when to compare it. */
FactCompare tracked_digest(Tracker *tracker, const char *path, const struct stat *st,
                           Digest *digest);

/* A floating FACTS_TYPE, which is worthless if the tracker has a doubt afterwards. */
GVariant *tracked_facts(Tracker *tracker);
