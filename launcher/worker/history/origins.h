/*
 * Tells the user's files from those that tools make again, by where they were before any run. A run
 * can make one look like the other: by moving it, or by making a venv or a cache around it.
 */
#pragma once

#include "fs/history/log.h"

typedef struct {
    const char *project;
    GHashTable *tracked;   /* paths from the project; NULL if there is no repository */
    GHashTable *made_dirs; /* from a real path to the step that made it, as "RUN.STEP" */
    GHashTable *tagged;    /* real paths of directories from which a run has removed a tag */
    GHashTable *edited;    /* inodes of the files that a run has written to but did not begin */
    GTree *displaced;      /* from the real path of each such file or directory to its first one */
} Origins;

/* Takes over `tracked`. */
Origins origins_start(const char *project, GHashTable *tracked);
void origins_clear(Origins *origins);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Origins, origins_clear)

/* For each record in turn. */
void origins_note(Origins *origins, const LogRecord *record);

/* Where the user had the record's file; NULL if it is git's or a tool's. */
char *origins_of_record(const Origins *origins, const LogRecord *record);

/* The same for a real path in a place that is overlooked. */
char *origins_of_overlooked(const Origins *origins, const char *path);

bool origins_is_tracked(const Origins *origins, const char *path);

/* Such a file may still have the user's text, long after its saved version has been freed. */
bool origins_is_edited(const Origins *origins, guint64 inode);
