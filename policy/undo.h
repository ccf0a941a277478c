/* The broker's question. Those of the saver, which undo.c answers too, are in policy.h. */
#pragma once

#include "policy/git/format/moves.h"
#include "policy/policy.h"

/* Why a run with this policy could not have made the move, or NULL. Any strings may be in it. */
const char *policy_against_ref_move(const Policy *policy, const GitRefMove *move);
