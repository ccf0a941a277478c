/* The net effect of a sequence of changes, worked out from the journal alone. */
#pragma once

#include "launcher/history/history.h"

typedef enum {
    EFFECT_CREATED,
    EFFECT_CHANGED,
    EFFECT_DELETED,
    EFFECT_RENAMED,
    EFFECT_KINDS,
} EffectKind;

typedef struct {
    EffectKind kind;
    char *path;
    char *from;   /* of a rename, or NULL */
    char *detail; /* what the judge said of its content, or NULL */
    mode_t mode;  /* 0 when unknown */
    bool edited;  /* a rename that also changed the file, or put it in another's place */
} EffectEntry;

typedef struct Effect Effect;

Effect *effect_new(void);
void effect_free(Effect *effect);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Effect, effect_free)

/* False when it also changed the file under hard links that no change has named. */
bool effect_apply(Effect *effect, const HistoryChange *change);

/*
 * Of EffectEntry, sorted so that a directory is followed by what is in it. *complete is false when
 * the tree was too large or too deep to follow in full.
 */
GPtrArray *effect_entries(const Effect *effect, bool *complete);

/* "created", "changed", "deleted" or "renamed". */
const char *effect_kind_name(EffectKind kind);
