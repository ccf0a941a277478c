/*
 * The gate's record for undo: before a change, what it is about to destroy; see record/steps.h.
 *
 * A file is saved at its first change in a step, and not at all if the step has made it.
 * StepSaver.lock is held from a record to the end of its system call, so the log has the order of
 * the disk and only its last change can be in doubt. Writes are the exception: they repeat, and run
 * side by side.
 */
#pragma once

#include "fs/call.h"
#include "fs/record/scope.h"
#include "fs/record/step_writer.h"

/* Takes over the first two. If `strict`, a change that cannot be saved fails. `git` may be NULL. */
StepSaver *save_new(Scope *scope, StepWriter *writer, const GitLayout *git, bool strict);
void save_free(StepSaver *saver);

/* A rule that gives the run more than the default, and that undo will need as well. */
void save_add_rule(StepSaver *saver, const char *verb, const char *value);

/* Each of these does nothing unless the Fs has a saver. After 0, save_steps_commit() must follow.
 */
int save_steps_begin(Call *call);
/* `after` is the file after a write through a handle. */
void save_steps_commit(Call *call, int result, const struct stat *after);

/* Before the handle is closed. */
void save_steps_close(Fs *fs, Handle *handle);

/* When serving has ended. Nothing is saved, or changed, after it. */
void save_steps_finish(Fs *fs);

/* For a ref that wsfs has had git change. "" stands for no value. */
void save_ref(StepSaver *saver, const char *name, const char *old, const char *new);
