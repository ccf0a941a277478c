/* What a plan says about saving for undo, as the gate needs it. */
#pragma once

#include "fs/save_steps.h"
#include "launcher/plan/plan.h"

/* The `undo-limit` in force, in bytes; 0 turns saving off. */
guint64 saving_limit(const Plan *plan);

/*
 * Takes over `dir`, from timeline_open_dir(). Wsfs's `own` changes are saved whatever the rules
 * say, and push out no step: it may be one that they are taking back.
 */
StepSaver *saving_new_steps(const Plan *plan, unsigned run, Fd dir, bool own);

/*
 * Takes over `dir`, from space_open(), which may have failed. Wsfs's `own` changes are saved
 * whatever the rules say, and push out no version: it may be one that they are bringing back.
 */
Saver *saving_new(const Plan *plan, unsigned run, Fd dir, bool own);

/* Gives the saver the plan's rules, and then those in `allowed`, the text of `wsfs allow`. */
void saving_set_rules(Saver *saver, const Plan *plan, const char *allowed);

/* Puts the `rw` grants on record, at the places where they came into force. */
void saving_add_grants(StepSaver *saver, const Policy *policy);
