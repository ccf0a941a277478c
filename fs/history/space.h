/*
 * The space that history takes. All of this goes by names, sizes and times and parses no log, so
 * the launcher may call it. Beside what log.h lists, the `history` directory (`dir` below) has:
 *
 *     RUN/CLASS/N        a saved version: a copy, or the deleted file itself
 *     RUN/CLASS/packN    copies of small ones, end to end
 *     RUN/CLASS.pruned   says that some of those had to go
 *     stamps/HOUR        see stamps.h
 *     spent              how much the limit is taken to bound, so that few runs need to measure it
 */
#pragma once

#include "fs/history/log.h"

/* For so long after a run's last change, its originals stay whatever the limit. */
#define SPACE_KEEP_SECONDS ((gint64)7 * 24 * 60 * 60)

#define SPACE_STAMPS "stamps"
#define SPACE_STAMPS_SECONDS 3600
#define SPACE_PACK "pack"
#define SPACE_PRUNED ".pruned"

/*
 * The length of a deleted file's name, the longest there is. To add a name, ext4 twice compares all
 * others in a block of the directory, and long ones are fewer.
 */
#define SPACE_LINK_DIGITS 56

/* In the order in which they go. */
typedef enum {
    SPACE_REBUILT,  /* a run made it, where a tool makes things again */
    SPACE_MADE,     /* a run made it */
    SPACE_ORIGINAL, /* no run did */
    SPACE_CLASSES,
} SpaceClass;

const char *space_class_name(SpaceClass kind);

/* The `history` directory in the workspace's, or a negative errno. */
Fd space_open(const char *workspace_dir, bool make);

/* The runs that have a directory: of unsigned, ascending. */
GArray *space_runs(int dir);

guint64 space_log_length(int dir, unsigned run);

/* Returns whether the run has left anything. */
bool space_lengths(int dir, unsigned run, LogLengths *lengths);

/* Whether the run has originals that must still be kept, and so must its log and its journal. */
bool space_must_keep(int dir, unsigned run);

typedef struct {
    guint64 originals; /* in bytes; those that are kept whatever the limit */
    guint64 versions;  /* what the limit bounds */
    guint64 logs;
} SpaceUsed;

SpaceUsed space_used(int dir);

/* Adds `size` to what is spent, and prunes versions if that is over `limit` or long unmeasured. */
void space_spend(int dir, guint64 size, guint64 limit);

/* Frees the saved versions of a run that is not live, originals too. They then read as pruned. */
void space_free_run(int dir, unsigned run);

/* Removes all that there is of the run. */
void space_remove_run(int dir, unsigned run);
