/* wsfs's side of the proxy: starting wsfs-proxy, giving it orders and stopping it. */
#pragma once

#include "launcher/plan/plan.h"
#include "policy/base/fd.h"

typedef struct {
    const Plan *plan;
    int userns_fd, netns_fd; /* the sandbox's, with loopback up */
    int journal_fd;
    GPid pid; /* 0 until the proxy is started */
    Fd control;
} Bridge;

/* Starts wsfs-proxy outside the sandbox. It also ends when the caller dies. */
bool bridge_start(Bridge *bridge, GError **error);

/* Waits until the proxy serves all that the plan has. */
bool bridge_finish_start(Bridge *bridge, GError **error);

/*
 * Prepares the hosts and ports of `wider` that `old` lacks, and starts the proxy if they need it.
 * Nothing is granted before bridge_commit(), which cannot fail.
 */
bool bridge_prepare(Bridge *bridge, const NetPlan *old, const NetPlan *wider, GError **error);
void bridge_commit(const Bridge *bridge);
void bridge_cancel(const Bridge *bridge);

void bridge_stop(Bridge *bridge);
