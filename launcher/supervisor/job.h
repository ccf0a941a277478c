/*
 * Standing in for a command towards the caller's shell. The command has a process group of its own,
 * so wsfs passes signals on, lends it the terminal, and stops when it stops.
 */
#pragma once

#include <signal.h>

#include "policy/base/fd.h"

typedef struct {
    int status;  /* the command's; 128+N for a signal, 127 not found, 126 not executable */
    bool killed; /* the command died of a signal, or wsfs passed one on to it */
    bool refused_namespace; /* a process asked for a user namespace, without --nested */
    unsigned run;           /* its number, from session_run() */
    char *refusals;         /* from session_run() after a failure, to show and to free; or NULL */
} JobExit;

typedef struct {
    Fd signals; /* readable when job_next_signal() has something */
    sigset_t caller_mask;
    int channel;         /* to the command's parent */
    Fd terminal;         /* the controlling terminal, if the command shares it; or -1 */
    pid_t group;         /* the command's; 0 until it has started */
    bool wants_terminal; /* the command has it whenever this job is in the foreground */
    bool stop_asked;     /* a stop signal was passed on */
    bool hung_up;        /* the command was told that it can never have the terminal */
    bool interrupted;    /* a signal that may end the command was passed on */
    bool relayed;        /* the command has another terminal, which gets the keys of this one */
    bool ctrl_c;         /* the terminal has sent SIGINT */
    bool ended_by_ctrl_c;
} Job;

/* Blocks the signals that wsfs passes on, and checks that `stdio` is fit to hand to a sandbox. */
bool job_begin(Job *job, const int stdio[3], GError **error);

/*
 * Takes the terminal back from a group that has gone, and unblocks the signals. If Ctrl-C ended the
 * command, SIGINT stays blocked and pending until main() has finished: bash stops a script or a
 * loop only when its child dies of that signal.
 */
void job_end(Job *job);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Job, job_end)

/* Shares the controlling terminal with the command. Returns whether it should take it at once. */
bool job_share_terminal(Job *job, const int stdio[3]);

/* The next signal that wsfs received, or 0. */
int job_next_signal(Job *job, bool *from_kernel);
void job_pass_signal(Job *job, int number, bool from_kernel);

/* Whether the signal would have ended wsfs, were it not blocked. */
bool job_signal_is_fatal(int number);

/* What to do on MESSAGE_STOPPED. */
void job_command_stopped(Job *job, int number);

/* What to do once the command has exited. */
JobExit job_exit(Job *job, int wait_status);
