/* Held changes on the command line: choosing and printing them. Lists are of HeldChange. */
#pragma once

#include <json.h>

#include "launcher/common/work.h"
#include "launcher/worker/held_list.h"

/* From the real path of each argument to the argument. With none, as for --all, all is chosen. */
GHashTable *held_choice(const Options *options, const Workspace *workspace);

/* Whether the path, or a directory above it, is named. */
bool held_is_chosen(GHashTable *choice, const char *path);

/* Fails unless there is --all, or else something is held at or below each path. */
bool held_check_choice(const Options *options, GHashTable *choice, const GPtrArray *changes,
                       GError **error);

/* Adds the directories above `path` to a set that owns its keys. */
void held_add_directories(GHashTable *set, const char *path);

/* A line for the change, its keys, and whatever held_change_read() has read. */
void held_print(const HeldChange *change, const Workspace *workspace);

json_object *held_json(const GPtrArray *changes, const Workspace *workspace);

/* What `accept` or `discard` has done, with `verb` as in "Accepted". */
void held_report(const Options *options, const Workspace *workspace, const GPtrArray *changes,
                 const char *verb);

/* The part of a review about them, if there are any. */
void held_print_review(const GPtrArray *changes, const Workspace *workspace, bool full);

/* One line on stderr, if any change has been held since `start`. `option` follows each command. */
void held_warn(const Workspace *workspace, gint64 start, const char *option);

/* Makes their paths the worker's result. */
void held_return_paths(const Work *work, const GPtrArray *changes);
