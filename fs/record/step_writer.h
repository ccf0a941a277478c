/* Writes one run's steps, within the workspace's limit on space. The caller serialises its use. */
#pragma once

#include "fs/record/steps.h"

#define STEP_NO_LIMIT G_MAXUINT64

/* Up to here, a copy into the shared file costs less than a link or a file of its own. */
#define STEP_SMALL_FILE ((off_t)64 * 1024)

typedef struct StepWriter StepWriter;

/* Takes over `dir`. Nothing is written yet. */
StepWriter *step_writer_new(Fd dir, unsigned run, guint64 limit);
void step_writer_free(StepWriter *writer);

/* Every log from now on names the rule. */
void step_writer_add_rule(StepWriter *writer, const char *verb, const char *value);

/* Ends the current step, if any. */
void step_writer_end(StepWriter *writer);

/*
 * Before a change: starts a step at the first, after a quiet time and after a checkpoint. Returns
 * the step's moment, or a negative errno while nothing can be recorded.
 */
gint64 step_writer_turn(StepWriter *writer);

/* Records to be written by the next flush. */
GString *step_writer_pending(StepWriter *writer);
int step_writer_flush(StepWriter *writer);

/*
 * Saves the content of the file that `fd` can read, from `start` on, and sets *field for its
 * record. With `is_leaving` it is about to lose its only name, and `fd` is taken over until the
 * outcome is told.
 */
int step_writer_keep(StepWriter *writer, Fd *fd, const Stamp *stamp, off_t start, bool is_leaving,
                     char **field);

/* Whether the change was made that the last flush announced. If not, the records are taken back. */
void step_writer_outcome(StepWriter *writer, bool made);
