/*
 * The supervisor's side of PLAN_SOCKET. It only accepts: a process of its own reads each request
 * and answers it, so the supervisor neither waits for the sandbox nor reads a byte of its making.
 */
#pragma once

#include <poll.h>

#include "launcher/plan/plan.h"
#include "launcher/sandbox/request.h"
#include "policy/base/fd.h"

/* Further requests wait in the socket's queue. */
#define REQUESTS_AT_ONCE 16U
#define REQUESTS_BURST 100
#define REQUESTS_PER_SECOND 20

/* The run that a request comes from. */
typedef struct {
    const Plan *plan;
    unsigned number; /* in the workspace's history */
    int journal_fd;
    pid_t supervisor;
} Asker;

/*
 * Runs on the host with the user's rights, in a session of its own, whose processes get SIGTERM
 * when the asker leaves and SIGKILL when the run ends. Its standard streams are pipes to the asker.
 * Returns the asker's exit status, or -1 with *error set.
 */
typedef int (*RequestHandler)(const Asker *asker, const Request *request, GError **error);

typedef struct {
    RequestHandler handler;
    Asker asker;
    Fd listener;
    pid_t children[REQUESTS_AT_ONCE];
    unsigned count;
    gint64 paid_until; /* each request costs its share of a second */
} Requests;

/* Makes the socket. Init binds it and listens. */
bool requests_open(Requests *requests, GError **error);

/* Says what to wait for, and returns the timeout for poll(). */
int requests_watch(Requests *requests, struct pollfd *ready);
void requests_accept(Requests *requests);

/* Ends whatever is still being answered. */
void requests_close(Requests *requests);
