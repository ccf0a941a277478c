/* The net effect of a replay's chosen steps, from the log alone. */
#pragma once

#include "launcher/worker/history/playback.h"
#include "launcher/worker/history/timeline.h"

typedef enum {
    EFFECT_CREATED,
    EFFECT_CHANGED,
    EFFECT_DELETED,
    EFFECT_RENAMED,
    EFFECT_KINDS,
} EffectKind;

typedef struct {
    EffectKind kind;
    const Slot *slot;
    char *path; /* for a deletion, as it was before the steps */
    char *from; /* of a rename, or NULL */
    mode_t mode;
    bool edited; /* a rename that also changed the file, or put it in another's place */
} Effect;

/* Of Effect, sorted so that a directory is followed by what is in it. Call it before a survey. */
GArray *effect_list(const Playback *playback);

int effect_compare_paths(const char *one, const char *other);

/* "created", "changed", "deleted" or "renamed". */
const char *effect_kind_name(EffectKind kind);

bool effect_is_bytecode(const Effect *effect);

/* The length of the directory in its path where a tool makes things again, or 0. */
size_t effect_rebuilt_top(const Effect *effect);

/* The first and the last value of a ref that has changed; else false. */
bool effect_of_ref(const RefChain *chain, const char **old, const char **new);

/* How much a change matters when "the last run" is looked for. */
typedef enum {
    WEIGHT_NONE,
    WEIGHT_TRACE,   /* git's objects and reflogs */
    WEIGHT_LIGHT,   /* bytecode, and an agent's own state */
    WEIGHT_REBUILT, /* what tools make again, and what a rule says not to save */
    WEIGHT_WORK,
} Weight;

typedef struct {
    Weight weight;
    unsigned files, refs; /* a directory counts only if no file in it does */
    bool git;             /* the index, or another of git's files */
    GPtrArray *work;      /* of char *: the paths of WEIGHT_WORK */
    GPtrArray *lost;      /* of char *: the paths whose old version is not saved */
} Tally;

Tally effect_tally(const Timeline *timeline, const Playback *playback);
void tally_clear(Tally *tally);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Tally, tally_clear)

/* "3 files and 1 ref", or NULL for none. */
char *effect_count_text(unsigned files, unsigned refs);
