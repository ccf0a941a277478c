/* Which steps a command means. */
#pragma once

#include "launcher/worker/history/effect.h"

/* The error's code when there is simply nothing to choose. */
#define SELECT_EMPTY ENOMSG

/*
 * The last run whose standing steps have at least that weight, with the runs that worked beside it
 * and the lighter ones since. With `names`, it has to have changed one of them.
 */
Choice *select_last(const Timeline *timeline, Weight least, char *const *names, GError **error);

/* All since the step, run or checkpoint of that id or label. With NULL, all that is kept. */
Choice *select_since(const Timeline *timeline, const char *id, GError **error);

/* That step or run alone. */
Choice *select_alone(const Timeline *timeline, const char *id, GError **error);

/* The latest step whose change to that path or ref stands; or NULL. */
Choice *select_latest(const Timeline *timeline, const char *name);

/* The last undo that has not been reversed. */
Choice *select_redo(const Timeline *timeline, GError **error);

/* Adds the undos that have already taken back a part of the choice, and nothing else. */
void select_add_attempts(const Timeline *timeline, Choice *choice);

/*
 * The steps that have changed the path or ref: from Step to the number of the record that has saved
 * the file, or to 0.
 */
GHashTable *select_steps_of(const Timeline *timeline, const char *name);

/* Whether the ref, or the entry of a reflog, is among `names`; always for NULL. */
bool select_names_ref(char *const *names, const char *ref);
