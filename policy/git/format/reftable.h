/* Reftables, which hold refs and their reflogs, and the list of a stack of them. */
#pragma once

#include "policy/git/format/index.h"

typedef enum {
    REFTABLE_REFS, /* a ref's name, to an id or "ref: NAME" */
    REFTABLE_LOGS, /* a ref's name, a space and the update's number, to a line as in reflog.h */
} ReftableSection;

/* The length of what follows the ref's name in a log's key. Keys sort by update, as text too. */
#define REFTABLE_LOG_SUFFIX 17

/*
 * Puts the section's records into `records`, with "" for a deletion. With `only`, it seeks those of
 * that ref. False for a table that git would refuse or, without `only`, in which git's search could
 * find something else than a scan does.
 */
bool git_reftable_read(GBytes *table, GitHash hash, ReftableSection section, const char *only,
                       GHashTable *records);

/* No log record of a table that passes a scan belongs to a later update than this. */
guint64 git_reftable_last_update(GBytes *table);

/* The number of the update in a log's key. */
guint64 git_reftable_update_of(const char *key);

/* A table that replaces one ref's reflog. */
typedef struct {
    GitHash hash;
    guint64 first_update;
    const char *name;
    const char *id;         /* the ref's new value, "" to delete it, or NULL to leave it */
    const GPtrArray *stale; /* the keys of the records that go, the oldest first */
    const GPtrArray *lines; /* those that come, the oldest first */
} ReftableUpdate;

/* NULL if a line is malformed, or there are too many. */
GBytes *git_reftable_format(const ReftableUpdate *update);

/* The file names in a tables.list, the oldest first; NULL if one is no plain name of a table. */
GStrv git_reftable_list_parse(GBytes *content);
