/*
 * What the ssh client needs in a sandbox: with the agent, the user's public files; with the proxy,
 * the way through it.
 */
#pragma once

#include "launcher/plan/plan.h"

/*
 * Appends built-in rules for an `ssh` rule among `written`, or for a `socket` rule that names the
 * agent. For use before the policy is made.
 */
void ssh_grant(Plan *plan, const GPtrArray *written);

/* Appends a MOUNT_TEXT for each of ssh's settings files that needs an addition. */
void ssh_want_mounts(const Plan *plan, GPtrArray *wanted);
