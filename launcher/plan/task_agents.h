/*
 * Agents know a project by its path. In a task they get what they have for the main checkout: the
 * user's trust, and Claude Code's memory.
 */
#pragma once

#include "launcher/plan/seeds.h"

/* Appends a rule that holds the memory, if the profile's `rules` are Claude Code's. */
void task_agents_hold_memory(const Plan *plan, GPtrArray *rules);

/* Asks for the symlinks by which the memory is found from the task's paths. */
void task_agents_want_mounts(const Plan *plan, GPtrArray *wanted);

/* Takes the `text` of a seed's copy, and returns it with the trust that the host's file `fd` has.
 */
char *task_agents_add_trust(const Plan *plan, const Seed *seed, int fd, char *text);
