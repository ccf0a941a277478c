/* ${NAME} and ${NAME:-DEFAULT} at the start of a rule's path. */
#pragma once

#include <glib.h>
#include <stdbool.h>

/* Whether a value that starts with "${" has one of these forms. */
bool variable_is_valid(const char *value);

/* Whether the variable of a valid value is set, but to no absolute path. */
bool variable_is_relative(const char *value);

/* The path that a valid value stands for; or NULL, with the cause in *why. */
char *variable_expand(const char *value, char **why);

/*
 * For the built-in lists, whose paths may start with a variable: where that path is by default, and
 * where the variable, or else one of XDG's, has moved it. NULL if there is no such place.
 */
char *variable_usual_place(const char *value);
char *variable_actual_place(const char *value);

/* Whether "NAME=VALUE" sets a variable that the pattern names. */
bool variable_matches(const char *entry, const char *pattern);

/* The verb under which policy/profiles/built-in/variables lists the entry's variable, or "". */
const char *variable_kind(const char *entry);
