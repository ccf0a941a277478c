/* Entering the host's files in the store, for hold.c. Everything here needs the table's lock. */
#pragma once

#include "fs/call.h"

/* Refuses a change that cannot be held, with a reason for the log. Returns the negative errno. */
int hold_refuse(Call *call, int error, const char *why);

/* Whether so many more paths fit. */
bool hold_has_room(const Held *held, unsigned more);

/* The S_IFMT bits of what the view has at the path; or 0, as for held_type(). */
mode_t hold_view_type(const Held *held, const char *path);

/* The paths in `dir` that the host, the store's tree or the table has. NULL with errno. */
GPtrArray *hold_list(const Held *held, const char *dir);

/* O_PATH on the store's directory for the one that holds `path`, made if need be. */
Fd hold_make_way(const Held *held, const char *path);

/* held_read(), with a reason for the log if the file is too large. */
int hold_read(Call *call, int fd, mode_t mode, GBytes **content);

/* Enters the path with what the host has there now, and leaves the store's tree alone. */
int hold_enter(Call *call, const char *path);

/* Makes the path held, with what the view has there now. Whoever has it open gets the copy. */
int hold_take(Call *call, const char *path);

/* Makes the path's nodes for the file `old`, and their handles, stand for the store's copy `fd`. */
int hold_follow(Fs *fs, const char *path, const struct stat *old, int fd);
