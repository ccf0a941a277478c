/* A run in which wsfs itself makes the changes, as for `undo`: no sandbox, but the same gate. */
#pragma once

#include "fs/direct.h"
#include "fs/record/journal.h"
#include "launcher/history/recorder.h"
#include "launcher/plan/plan.h"

typedef struct {
    Plan *plan; /* from the user's rule file and the rules given */
    Held *held; /* or NULL */
    FsConfig config;
    Direct *direct; /* only to read with, until the run is recorded */
    Recorder *recorder;
    Journal *journal;
} OwnRun;

/* `rules` is of Rule. With `held` it works on what the workspace's runs see; else on the host. */
OwnRun *own_run_new(const Workspace *workspace, GPtrArray *rules, bool held, GError **error);
void own_run_free(OwnRun *run);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(OwnRun, own_run_free)

/* Puts the run on record as `command`, such as "wsfs undo". It replaces `direct`. */
bool own_run_record(OwnRun *run, const char *command, GError **error);

/* The same as a part of a run that is on record already. */
bool own_run_join(OwnRun *run, const Recorder *recorder, GError **error);

/* Ends a recorded run. */
void own_run_end(OwnRun *run, int status);
