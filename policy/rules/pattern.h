/*
 * Many gitignore patterns, matched at once. They form one automaton that reads a path a name at a
 * time, so nothing is ever tried twice, and its edges are indexed, so patterns that have nothing to
 * do with a name cost nothing.
 */
#pragma once

#include "policy/base/name.h"

typedef struct PatternSet PatternSet;
typedef struct PatternState PatternState;

PatternSet *pattern_set_new(void);
void pattern_set_free(PatternSet *set);

/* The only text that `glob` matches, or NULL when it has a wildcard. */
char *pattern_literal(const char *glob);

typedef enum {
    PATTERN_ALLOWS,
    PATTERN_RESTRICTS,
    /* These two are ranked apart from the others, since one takes back the other alone. */
    PATTERN_HIDES,
    PATTERN_UNHIDES,
} PatternKind;

/* `rank` is positive, and higher for each pattern added. A leading "/" or "./" anchors. */
void pattern_set_add(PatternSet *set, const char *pattern, unsigned rank, PatternKind kind);

typedef struct {
    const PatternState **items; /* NULL while they fit in `few` */
    unsigned count;
    const PatternState *few[16];
} PatternStates;

/* A position in the tree. All zeros is one outside it, where nothing matches. */
typedef struct {
    const PatternSet *set;
    PatternStates states;
    bool in_git_dir;
    bool in_packages; /* in node_modules or site-packages */
    unsigned hiding;  /* the highest rank that hides or unhides the name just read, or 0 */
} PatternCursor;

void pattern_cursor_start(PatternCursor *cursor, const PatternSet *set);
void pattern_cursor_clear(PatternCursor *cursor);

/* Moves down to `name`, and returns the highest rank that allows or restricts that very path, or 0.
 */
unsigned pattern_cursor_step(PatternCursor *cursor, Name name, bool is_dir);

/*
 * The rank of a restricting pattern that has matched in part and goes on below here, or 0. With
 * `by_name`, only one that spells out the name just read.
 */
unsigned pattern_cursor_pending(const PatternCursor *cursor, bool by_name);
