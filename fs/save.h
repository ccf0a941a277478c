/* Describes a call's change to the saver (history/saver.h). Without one, these do nothing. */
#pragma once

#include "fs/call.h"

/* For a server: starts the thread that logs how open files were left. */
int save_start(Fs *fs);

/* After 0, save_commit() must follow. ENOSPC if the change would destroy what cannot be saved. */
int save_begin(Call *call);

/* `after` is the file at the call's path; its inode is 0 where that is not known. */
void save_commit(Call *call, int result, const struct stat *after);

/* Before the handle is closed. */
void save_close(Fs *fs, Handle *handle);

/* When serving has ended. Nothing is saved, or changed, after it. */
void save_finish(Fs *fs);
