/* A line of a list in policy/profiles/built-in, whose top says what its verbs mean. */
#pragma once

#include "policy/profiles/texts.h"

typedef struct {
    const char *verb;
    const char *value; /* a path (see variable_actual_place()), or a variable's name */
    const char *parts; /* or "" */
    const char *reason;
} BuiltIn;
