/* Which slots of a changeset are to be taken back. `paths` are real, and NULL stands for all. */
#pragma once

#include "launcher/history/changeset.h"

/* Whether `path` is at or below one of `paths`. */
bool selection_covers(char *const *paths, const char *path);

/* Sets `selected` on what was or is at or below one of them. Both ends of a rename go together. */
void selection_make(const Changeset *set, char *const *paths);

/* A new repository in which someone has since changed the slot `kept` stays whole. */
void selection_spare_repository(const Slot *kept);
bool selection_is_spared(const Slot *slot);
