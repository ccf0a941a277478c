/*
 * The file of the table of held paths: HELD_HEADER and then records, of which the last for a path
 * counts. A record is six texts, each ended by a NUL: the state and the time; the path; `base`; "k"
 * and `config`, for a config; one that is not used; and `lost`.
 */
#pragma once

#include <stdatomic.h>
#include <stdbool.h>

#include "policy/base/stamp.h"

#define HELD_HEADER "wsfs held 1\n"

typedef enum {
    HELD_ACTIVE = '+',
    HELD_OVERRULED = '!', /* the host changed the path; only a review still shows the held file */
    HELD_GONE = '-',      /* of a record alone: the path leaves the table */
} HeldState;

/* One that the table hands out is constant, but for its last two fields. */
typedef struct {
    const char *path;
    HeldState state;
    gint64 time;      /* when it was put in the table, in microseconds */
    const char *base; /* what the host had; see held_describe() */

    /* For a git config, which is held by key; else NULL. */
    const char *config; /* the host's text */
    const char *lost;   /* as a config: held settings whose keys the host has changed since */

    _Atomic StampHash same, other; /* stamps on the host that were found to be `base`, and not */
} HeldEntry;

typedef struct {
    bool is_newer;   /* of a later format, and so not read */
    bool is_torn;    /* the last record was cut short, as by a kill */
    bool is_damaged; /* something else is no record, and was passed over */
} HeldReading;

/* Gives each record to `take`, with texts that point into `data`. */
HeldReading held_format_read(const char *data, size_t size,
                             void (*take)(void *user, const HeldEntry *record), void *user);

void held_format_add(GString *out, const HeldEntry *record);

/* Adds something that reads as damage. */
void held_format_add_damage(GString *out);
