/*
 * The rules that gave a run more than the default, kept beside its journal for whoever takes the
 * run back. Only the launcher writes them; no server or worker can.
 *
 * The file is words that each end with a NUL: GRANTS_FORMAT, and then verbs and values in turn.
 */
#pragma once

#include "launcher/plan/plan.h"

#define GRANTS_FORMAT "wsfs grants 1"

/* Records the plan's grants as those of the run, in place of any earlier ones. */
bool grants_record(const Plan *plan, unsigned run, GError **error);

/* Appends the run's grants to `rules`, which is of Rule. A run without a record has none. */
bool grants_read(const Workspace *workspace, unsigned run, GPtrArray *rules, GError **error);

/* The set of real paths that any run on record could write or hold. Damage grants nothing. */
GHashTable *grants_places(const Workspace *workspace);

/* As grants_read(), for any bytes. False if they are no such record. */
bool grants_parse(GBytes *content, GPtrArray *rules);

/* A rule's value for use from any directory: a pattern as it is, and a path as the real one. */
char *grants_settled_value(const Plan *plan, const Rule *rule);
