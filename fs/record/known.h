/* The files that a step has changed, by inode, and how much of each is saved. Not thread-safe. */
#pragma once

#include "fs/record/scope.h"
#include "policy/base/stamp.h"

#define NOT_SAVED G_MAXINT64

typedef struct {
    dev_t dev;
    Stamp stamp;     /* as the run has left it */
    off_t safe_from; /* from this offset on, a write destroys nothing that the step needs */
    gint64 recorded; /* when the log last said that it is being written; 0 for not in this step */
    bool unsettled;  /* the log lacks `stamp` */
    ScopeKind kind;
} Known;

/* A set of Known. */
GHashTable *known_new(void);
bool known_is_full(GHashTable *files);

Known *known_find(GHashTable *files, dev_t dev, ino_t ino);

/* Finds or adds the file. What has been saved of it counts only while nobody else changes it. */
Known *known_meet(GHashTable *files, const struct stat *st, ScopeKind kind);

/* The step has made the file, so there is nothing in it to save. */
Known *known_own(GHashTable *files, const struct stat *st, ScopeKind kind);

/* Whether the log has said so within STEP_WRITE_INTERVAL. `file` may be NULL. */
bool known_is_being_written(const Known *file);

/* The next change saves the file again. */
void known_forget(Known *file);
void known_forget_all(GHashTable *files);

void known_remove(GHashTable *files, const struct stat *st);
/* Removes it unless it has another name. */
void known_lose_name(GHashTable *files, const struct stat *st);
