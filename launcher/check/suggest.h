/* `wsfs check --suggest`: a project's type checks and linters, as its own files name them. */
#pragma once

#include <glib.h>

typedef struct {
    char *command;      /* of plain words, which need no quoting */
    const char *source; /* the file that names it */
} Suggestion;

/* Of Suggestion, for the files in `dir`. It runs nothing. */
GPtrArray *suggest_checks(const char *dir, GError **error);
