/* What a plan says about saving for undo, as the gate needs it. */
#pragma once

#include "fs/save.h"
#include "launcher/plan/plan.h"

/* The `undo-limit` in force, in bytes; 0 turns saving off. */
guint64 saving_limit(const Plan *plan);

/*
 * Takes over `dir`, from timeline_open_dir(). Wsfs's `own` changes are saved whatever the rules
 * say, and push out no step: it may be one that they are taking back.
 */
Saver *saving_new(const Plan *plan, unsigned run, Fd dir, bool own);

/* Puts the `rw` grants on record, at the places where they came into force. */
void saving_add_grants(Saver *saver, const Policy *policy);
