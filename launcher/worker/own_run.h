/* A run in which wsfs itself makes the changes, as for `undo`: no sandbox, but the same gate. */
#pragma once

#include "fs/direct.h"
#include "fs/record/journal.h"
#include "launcher/plan/plan.h"

typedef struct {
    const Plan *plan;
    Held *held; /* or NULL */
    FsConfig config;
    Direct *direct; /* only to read with, until the run is recorded */
    Journal *journal;
} OwnRun;

/* With `held` it works on what the workspace's runs see; else on the host. */
OwnRun *own_run_new(const Plan *plan, bool held, GError **error);
void own_run_free(OwnRun *run);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(OwnRun, own_run_free)

/* From here on, changes are saved under that run, which the launcher has begun. Renews `direct`. */
bool own_run_record(OwnRun *run, unsigned number, int journal_fd, GError **error);
