/* ${NAME} and ${NAME:-DEFAULT} at the start of a rule's path. */
#pragma once

#include <glib.h>
#include <stdbool.h>

/* Whether a value that starts with "${" has one of these forms. */
bool variable_is_valid(const char *value);

/* The path that a valid value stands for; or NULL, with the cause in *why. */
char *variable_expand(const char *value, char **why);
