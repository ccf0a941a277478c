/*
 * What must be true of the files for a check's result to hold. One function verifies it, at the end
 * of the run and before every replay. The stored form is read in place.
 */
#pragma once

#include "launcher/check/digest.h"
#include "policy/policy.h"

#define FACTS_TYPE "(atay)"

typedef enum {
    FACT_ABSENT,    /* the view has no such name */
    FACT_FILE,      /* the whole stamp is the same, and the content if there is a digest */
    FACT_OUTPUT,    /* likewise, for a file that the command wrote */
    FACT_DIRECTORY, /* see stamp_same_directory() */
    FACT_LISTING,   /* a directory, and the digest of its listing */
} FactKind;

/* When the digest has to be compared even though the stamp is the same. */
typedef enum {
    COMPARE_NEVER,
    COMPARE_UNTIL_SETTLED,
    COMPARE_ALWAYS,
} FactCompare;

typedef struct {
    Stamp stamp;
    Digest digest;
    guint32 kind;    /* FactKind */
    guint32 compare; /* FactCompare */
    guint32 dir;     /* offsets in the text; facts_add() sets them */
    guint32 name;
} Fact;

/* Whether a change after `time` is sure to alter the stamp, on a filesystem with a true ctime. */
bool facts_stamp_settled(const Stamp *stamp, gint64 time);

typedef GArray FactsBuilder;

FactsBuilder *facts_builder_new(void);

/* `path` is absolute, and must last as long as the builder. */
void facts_add(FactsBuilder *builder, const char *path, const Fact *fact);

/* Frees the builder, and returns a floating FACTS_TYPE. */
GVariant *facts_build(FactsBuilder *builder);

size_t facts_count(GVariant *facts);

/* A fact about `path`, valid as long as `facts`; or NULL. */
const Fact *facts_find(GVariant *facts, const char *path);

/* Whether `facts` is safe to verify. */
bool facts_well_formed(GVariant *facts);

typedef struct {
    char *path;
    const char *what; /* follows the path in a sentence: "was removed" */
} FactChange;

/*
 * True when every fact holds; otherwise *change is the first that does not, and the caller frees
 * its path. `verified_at` is when the last successful verification began, or 0.
 */
bool facts_hold(GVariant *facts, const Policy *policy, gint64 verified_at, FactChange *change);
