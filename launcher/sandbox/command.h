/*
 * A command inside the sandbox, as its parent sees it. The parent is init, or for `wsfs enter` a
 * child of init. The command leads a process group of its own, so a signal to "my group" never
 * leaves the sandbox.
 */
#pragma once

#include <signal.h>

#include "policy/base/fd.h"
#include "policy/base/text.h"

typedef struct {
    char **argv;
    char **environment;
    sigset_t mask;
    bool foreground;          /* take the controlling terminal, which is on stdin */
    const GPtrArray *filters; /* see Plan */
    const char *argv0;        /* likewise */
} CommandSpec;

typedef struct {
    pid_t pid;
    int channel; /* to the wsfs outside that stands for the command */
    Fd signals;
    bool exited;
    int wait_status;
} Command;

/* Starts it on the caller's standard streams, which the caller then gives up. */
bool command_start(Command *command, const CommandSpec *spec, int channel, GError **error);

/*
 * Passes signals in, reports stops and reaps every child, until the command has exited, the channel
 * has hung up, or `also` (or -1) is readable. True for the last alone.
 */
bool command_tend(Command *command, int also);

/* Whether children are left after waiting for them that long; -1 waits until none is. */
bool command_children_outlast(Command *command, int milliseconds);
