/* The plan of a run that does what a bubblewrap command line asks, or less. */
#pragma once

#include "launcher/plan/bwrap_flags.h"
#include "launcher/plan/plan.h"

/* It takes `workspace`, also if it fails. An error names the flag that cannot be honoured. */
Plan *bwrap_plan(const Bwrap *bwrap, Workspace *workspace, GError **error);
