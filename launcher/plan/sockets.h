/* Granted sockets that their clients would not find as they are: an X display's and gpg-agent's. */
#pragma once

#include "launcher/plan/plan.h"

/* Appends their second names, and a key to the display that holds under any name. */
void sockets_want_mounts(const Plan *plan, GPtrArray *wanted);

/* Points DISPLAY and XAUTHORITY to those, as g_environ_setenv does. Needs plan->mounts. */
GStrv sockets_environment(const Plan *plan, GStrv environment);
