/* Compares a changeset with the disk, which others may have changed too, before it is taken back.
 */
#pragma once

#include "fs/direct.h"
#include "launcher/history/changeset.h"

/*
 * Afterwards each slot that counts holds what the disk has. It is `done` if that is as it should
 * be, and `foreign` if it is not, and someone else has had a hand in it. With `unlock`, directories
 * whose modes would be in the way are opened; `last.mode` stays the one to go back from.
 */
void survey_disk(Changeset *set, Direct *direct, bool unlock);

/* Finds the other names of files that have lost all that the steps mention. It may walk the tree.
 */
void survey_links(Changeset *set, Direct *direct);

/* Gives a directory a slot for each name that it has on the disk. False if it cannot be listed. */
bool survey_list(Changeset *set, Direct *direct, const Slot *dir);

/* Of Slot: all below the root, each directory before what it holds; now, or at first. */
GPtrArray *survey_slots(const Changeset *set, bool first);
