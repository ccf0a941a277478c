/*
 * The one replay of the log, for review, diff, history and undo. It is given the records in their
 * order, each as that of a chosen step or of someone else. It reads no file.
 */
#pragma once

#include "launcher/worker/history/tree.h"

/* A stretch in which only chosen steps moved a ref. */
typedef struct {
    char *old, *new;
} RefSpan;

typedef struct {
    char *repository, *name;
    GArray *spans;   /* of RefSpan, the earliest first */
    guint64 changed; /* orders refs by their last change */
} RefChain;

typedef struct {
    Tree *tree;
    GPtrArray *refs; /* of RefChain, by first change */
    GHashTable *refs_by_name;
    guint64 ref_changes;
    GPtrArray *linked; /* of char *: a few paths that were changed under unknown other names too */
    GHashTable *details; /* by path: what the policy has said of its content */

    /* See load.h. */
    GHashTable *runs; /* the numbers of those that had a chosen record */
    GPtrArray *gaps;  /* of char *: sentences on what the log lacks */
    bool is_cut_short;
} Playback;

Playback *playback_new(void);
void playback_free(Playback *playback);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Playback, playback_free)

/* `number` counts the records of its run. */
void playback_record(Playback *playback, const LogRecord *record, unsigned number, bool is_chosen);

/* Makes the slot hold what has been found there, or with NULL nothing. Returns its version. */
Version *playback_observe(Tree *tree, Slot *slot, const LogVersion *found, bool adopts);

/* The known file that this is, or NULL. */
File *playback_find_file(const Tree *tree, const LogVersion *found);
