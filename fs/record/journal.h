/* The record of one run: what it was refused, appended as that happens. */
#pragma once

#include "fs/core/event.h"
#include "fs/record/format.h"

typedef struct Journal Journal;

/*
 * A writer on `fd`, the run's file, open for appending. Several processes may each have one. It
 * opens nothing, so it works under confinement. `policy` supplies remedies, and may be NULL.
 */
Journal *journal_new(int fd, const Policy *policy);

/* Also writes the last counts of repeated refusals. The descriptor stays open. */
void journal_free(Journal *journal);

const Policy *journal_policy(const Journal *journal);

/* Any of them may be NULL. */
typedef struct {
    const char *op, *subject, *rule, *origin, *detail, *remedy, *from;
} JournalRefusal;

void journal_add_refusal(Journal *journal, const JournalRefusal *given);

/* A refusal from outside the view, such as the proxy's. `remedy` may be NULL. */
void journal_refuse(Journal *journal, const char *op, const char *subject, const char *rule,
                    const char *remedy);
