/* Putting held changes on the host. They pass the gate, with no rule or guard that holds. */
#pragma once

#include "launcher/history/held_list.h"
#include "launcher/history/recorder.h"
#include "launcher/plan/plan.h"

/*
 * `changes` is of HeldChange, by path, each after held_change_read(). Nothing is written if one has
 * changed since. It goes on record as a run of its own, or as part of `run` unless that is NULL.
 */
bool accept_changes(const Workspace *workspace, const Held *held, const GPtrArray *changes,
                    Recorder *run, GError **error);

/*
 * At the end of a run in a linked worktree: accepts each change made since `start` that only makes
 * a tracked file what the main checkout has there.
 */
void accept_trusted(const Plan *plan, Recorder *run, gint64 start);
