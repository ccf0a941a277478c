/*
 * Process 1 of the sandbox. Its stages, in order; the command starts only after all of them:
 *
 *   1. shed     close what it inherited from the supervisor, and map the user's ids
 *   2. view     mount the FUSE filesystem and hand its connection to the server
 *   3. network  bring up loopback, and give the supervisor the namespaces
 *   4. root     build the root directory and leave the host's behind
 *   5. confine  conceal the caller's arguments and environment; drop capabilities; apply Landlock's
 *               scopes and seccomp. Every process inside descends from init and inherits these.
 *
 * Then it tends the command and admits `wsfs enter`. When init ends, the kernel kills the rest.
 */
#pragma once

#include <signal.h>

#include "launcher/plan/plan.h"

typedef struct {
    const Plan *plan;
    const int *stdio;
    uid_t uid;
    gid_t gid;
    sigset_t mask;  /* the caller's, for the command */
    int supervisor; /* channels */
    int server;
    int enter_socket;   /* the socket that `wsfs enter` connects to, or -1 */
    int request_socket; /* the supervisor's, which init binds to PLAN_SOCKET; or -1 */
} InitSpec;

/* Returns init's exit status. The supervisor gets MESSAGE_EXITED or MESSAGE_FAILED before that. */
int init_main(const InitSpec *spec);
