/* Moves refs for a confined worker, under git's own locks, however they are stored. */
#pragma once

#include "launcher/plan/plan.h"

/*
 * Answers a request as policy/git/format/moves.h describes it; NULL if that is malformed. A move is
 * made only if a run with that plan could have made it. With `dry_run` nothing moves, and the reply
 * says what would.
 *
 * Entries of a reflog come and go in the order given. So to take changes back, ask for the latest
 * first. The stash's ref follows its entries.
 */
GBytes *broker_move_refs(const Plan *plan, GBytes *request, bool dry_run);
