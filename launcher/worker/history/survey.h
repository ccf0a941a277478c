/* Ends a replay with what the disk has now, which others may have changed too. */
#pragma once

#include "launcher/worker/history/disk.h"

/*
 * Afterwards each slot holds what is at its path; where that cannot be seen, what the log says.
 * With `unlocker`, directories whose modes would be in an undo's way are opened.
 */
void survey_disk(Tree *tree, const Disk *disk, Direct *unlocker);

/* Looks in `project` for other names of the files that have lost all that the log mentions. */
void survey_links(Tree *tree, const Disk *disk, const char *project);

/* Gives the directories that were moved a slot for all that they have carried. */
void survey_moved(Tree *tree, const Disk *disk);
