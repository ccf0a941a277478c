/*
 * `wsfs allow`, in the supervisor. Its socket is beside that of `wsfs enter`, where no sandbox can
 * reach. A packet is some lines of a rule file; the answer is MESSAGE_EXITED or MESSAGE_FAILED.
 *
 * Every server of the run takes the wider rules. What lies outside their Landlock domains gets a
 * new server, whose view is mounted there.
 */
#pragma once

#include "launcher/net/bridge.h"
#include "launcher/sandbox/graft.h"
#include "launcher/server/serve.h"
#include "policy/base/fd.h"

#define ALLOW_SERVER_LIMIT 64U

typedef struct {
    const Plan *plan; /* as the run started */
    const ServerHooks *hooks;
    WiderPlan *wider; /* or NULL */
    char *text;       /* all that was allowed, or NULL */
    Fd listener;
    char *path;
    Fd namespaces[NAMESPACE_COUNT];
    GArray *servers;
} Allow;

#define ALLOW_INIT(plan, hooks)                                                                    \
    {                                                                                              \
        plan, hooks, .listener = -1, .namespaces = { -1, -1, -1, -1 }                              \
    }

/* Starts to listen. `first_server` is the channel that brought that server its view; it is taken.
 */
bool allow_open(Allow *allow, Fd *first_server, GError **error);

/* Carries out one request. Returns the plan that is in force. */
const Plan *allow_accept(Allow *allow, Bridge *bridge);

/* Once the sandbox has been killed: ends the servers that it started. */
void allow_close(Allow *allow);

/* In `wsfs allow`: has each live run of the workspace take the lines. Returns how many did, or -1.
 */
int allow_send(const Workspace *workspace, const char *text, GError **error);
