/*
 * A subcommand is a file NAME.c here that defines `const Subcommand cmd_NAME`, and a row in the
 * table of main.c, which parses its command line and reports its error.
 */
#pragma once

#include "launcher/common/options.h"
#include "launcher/supervisor/requests.h"

typedef struct {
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

extern const Subcommand cmd_accept, cmd_allow, cmd_archive, cmd_bwrap, cmd_check, cmd_checkpoint,
    cmd_connect, cmd_create, cmd_diff, cmd_discard, cmd_doctor, cmd_enter, cmd_explain, cmd_history,
    cmd_list, cmd_log, cmd_mount, cmd_new, cmd_redo, cmd_resume, cmd_review, cmd_rm, cmd_run,
    cmd_show, cmd_stop, cmd_trust, cmd_umount, cmd_undo;
