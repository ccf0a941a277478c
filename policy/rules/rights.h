/*
 * The answer that both the rule table and git's guards give: what may be done at a path, and for
 * each right that is withheld, the rule that withholds it.
 */
#pragma once

#include "policy/rules/types.h"

enum {
    /* To the name: it may be given to something that exists, or to something new. */
    MAY_TAKE_FILE = 1 << 0, /* by a rename of anything but a directory */
    MAY_TAKE_DIR = 1 << 1,
    MAY_TAKE_LINK = 1 << 2,
    MAY_MAKE_FILE = 1 << 3,
    MAY_MAKE_DIR = 1 << 4,
    MAY_MAKE_SPECIAL = 1 << 5, /* a symlink, FIFO or socket */
    /* To what is there. */
    MAY_WRITE = 1 << 6,
    MAY_CHMOD = 1 << 7,
    MAY_REMOVE = 1 << 8,
    MAY_MOVE = 1 << 9,
    MAY_LINK = 1 << 10,
    RIGHT_COUNT = 11,

    MAY_TAKE = MAY_TAKE_FILE | MAY_TAKE_DIR | MAY_TAKE_LINK,
    MAY_MAKE = MAY_MAKE_FILE | MAY_MAKE_DIR | MAY_MAKE_SPECIAL,
    MAY_ALL = (1 << RIGHT_COUNT) - 1,
};

typedef struct {
    const Rule *rule;
    int error;
    const char *detail; /* for the log, or NULL */
} Denial;

/* All zeros allows everything. */
typedef struct {
    unsigned denied;
    Denial why[RIGHT_COUNT];
} Rights;

/*
 * The first denial of a right counts. But one that holds gives way to one that refuses, and one
 * that can be lifted to one that cannot.
 */
void rights_deny(Rights *rights, unsigned denied, Denial denial);

/* Why the change lacks a right at its path or at its new name; NULL if it lacks none. */
const Denial *rights_check(const PolicyChange *change, const Rights *from, const Rights *to);

/* Why one of the `wanted` rights is withheld, or NULL. */
const Denial *rights_denial(const Rights *rights, unsigned wanted);
