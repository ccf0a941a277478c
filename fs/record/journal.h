/* The record of one run: its refusals and its changes, appended as they happen. */
#pragma once

#include "fs/record/event.h"

typedef struct Journal Journal;

/*
 * A writer on `fd`, the run's file, open for appending. Several processes may each have one. It
 * opens nothing, so it works under confinement. `policy` supplies remedies, and may be NULL.
 */
Journal *journal_new(int fd, const Policy *policy);

/* Also writes the last counts of repeated refusals. The descriptor stays open. */
void journal_free(Journal *journal);

/* An FsObserver whose data is the Journal. */
void journal_observe(void *journal, const FsEvent *event);

/* A refusal from outside the view, such as the proxy's. `remedy` may be NULL. */
void journal_refuse(Journal *journal, const char *op, const char *subject, const char *rule,
                    const char *remedy);
