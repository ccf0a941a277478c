/*
 * Works out what an undo is to do, and changes nothing. Each span is taken back by itself, the
 * latest first, as `git revert` would: what others have done since is merged or, failing that,
 * kept.
 */
#pragma once

#include "launcher/worker/history/disk.h"

typedef enum {
    REVERT_KEEPING,
    REVERT_FORCING, /* where a merge is not clean, what others did goes too */
    REVERT_PREVIEW, /* each slot by itself, whether or not that can be done */
} RevertMode;

/*
 * The actions, as an array of Slot: each is to get its `want`, or says with its `reason` why it
 * cannot, or both. `names` are the real paths that the undo is limited to, or NULL. The tree must
 * have been surveyed.
 */
GPtrArray *revert_plan(Tree *tree, const Disk *disk, char *const *names, RevertMode mode);

/* What the slot is to hold in the end. */
const Version *slot_want(const Slot *slot);

/* Whether `path` is or lies in one of `names`; always for NULL. */
bool names_cover(char *const *names, const char *path);

/* Whether they cover the slot's path, now or at first. */
bool names_cover_slot(char *const *names, const Slot *slot);
