/*
 * A subcommand is a file NAME.c here that defines `const Subcommand cmd_NAME`, and a row in this
 * folder's meson.build. main() parses its command line and reports its error.
 */
#pragma once

#include "launcher/common/options.h"
#include "launcher/supervisor/requests.h"

typedef struct {
    const char *brief; /* its line in `wsfs --help` */
    OptionsSpec spec;
    bool is_local; /* inside a sandbox it runs there, and asks the supervisor nothing */
    /* Returns the exit status, or -1 with *error set, which becomes one line and status 125. */
    int (*run)(const Options *options, GError **error);
    /* The same for a request from inside, with a row in inside.c; NULL if it is for the host alone.
     */
    int (*answer)(const Asker *asker, const Request *request, const Options *options,
                  GError **error);
    const char *local_flag; /* with this option, it needs only the view and runs inside; or NULL */
} Subcommand;
