/* What a plan says about saving for undo, as the gate needs it. */
#pragma once

#include "fs/history/saver.h"
#include "launcher/plan/plan.h"

/*
 * Takes over `dir`, from space_open(), which may have failed. Wsfs's `own` changes are saved
 * whatever the rules say, and push out no version: it may be one that they are bringing back.
 */
Saver *saving_new(const Plan *plan, unsigned run, Fd dir, bool own);

/* Gives the saver the plan's rules, and then those in `allowed`, the text of `wsfs allow`. */
void saving_set_rules(Saver *saver, const Plan *plan, const char *allowed);
