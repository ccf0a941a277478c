/* A run's place in the store: the mark that it is live, and its journal. */
#pragma once

#include <stdio.h>

#include "launcher/plan/plan.h"

typedef struct Recorder Recorder;

/*
 * Marks the workspace as running until the Recorder is freed or its holders die, and starts a
 * journal. `native` lists the paths that the journal cannot see, and may be NULL. `workspace` must
 * outlive the result.
 */
Recorder *recorder_open(const Workspace *workspace, char *const *command, char *const *native,
                        GError **error);

/* The same for a run of that plan, whose grants it also records. */
Recorder *recorder_begin(const Plan *plan, char *const *command, GError **error);

int recorder_journal_fd(const Recorder *run);
unsigned recorder_number(const Recorder *run);
/* Whether anyone else has written to the journal. */
bool recorder_has_news(const Recorder *run);

void recorder_end(Recorder *run, int status);
void recorder_free(Recorder *run);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Recorder, recorder_free)
