/*
 * The gate's record for undo: before a change, what it is about to destroy; see record/steps.h.
 *
 * A file is saved at its first change in a step, and not at all if the step has made it. Saver.lock
 * is held from a record to the end of its system call, so the log has the order of the disk and
 * only its last change can be in doubt. Writes are the exception: they repeat, and run side by
 * side.
 */
#pragma once

#include "fs/call.h"
#include "fs/record/scope.h"
#include "fs/record/step_writer.h"

/* Takes over the first two. If `strict`, a change that cannot be saved fails. `git` may be NULL. */
Saver *save_new(Scope *scope, StepWriter *writer, const GitLayout *git, bool strict);
void save_free(Saver *saver);

/* A rule that gives the run more than the default, and that undo will need as well. */
void save_add_rule(Saver *saver, const char *verb, const char *value);

/* From save_begin(), for a removal: the file has been moved to the store, and is gone already. */
#define SAVE_MOVED 1

/* Each of these does nothing unless the Fs has a saver. After 0, save_commit() must follow. */
int save_begin(Call *call);
/* `after` is the file after a write through a handle. */
void save_commit(Call *call, int result, const struct stat *after);

/* Before the handle is closed. */
void save_close(Fs *fs, Handle *handle);

/* When serving has ended. Nothing is saved, or changed, after it. */
void save_finish(Fs *fs);

/* For a ref that wsfs has had git change. "" stands for no value. */
void save_ref(Saver *saver, const char *name, const char *old, const char *new);
