/* A line of a list in policy/profiles/built-in, whose top says what its verbs mean. */
#pragma once

#include "policy/profiles/texts.h"

typedef struct {
    const char *verb;
    const char *path;  /* see variable_actual_place() */
    const char *parts; /* or "" */
    const char *reason;
} BuiltIn;
