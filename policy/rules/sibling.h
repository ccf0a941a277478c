/*
 * The files beside a file that is granted alone. Programs save by writing a temporary sibling and
 * renaming it, so a run may make such names; those that the host has remain the host's.
 */
#pragma once

#include "policy/base/name.h"

typedef enum {
    SIBLING_NONE,
    SIBLING_TEMPORARY, /* file.tmp.123, .file.swp, file~, file.lock, file.XXXXXX */
    SIBLING_PART,      /* SQLite's side files: a database read without them is damaged */
} SiblingKind;

SiblingKind sibling_kind(const char *file, Name name);

/* Whether the name ends as one of SQLite's side files does. */
bool sibling_is_sqlite(Name name);

/* The temporary siblings that this run has made. Thread-safe. */
typedef struct {
    GMutex lock;
    GHashTable *paths;
} SiblingClaims;

/* Whether the run made `path`, or the host has nothing there. */
bool sibling_is_available(SiblingClaims *claims, const char *path);
void sibling_set_claimed(SiblingClaims *claims, const char *path, bool claimed);
