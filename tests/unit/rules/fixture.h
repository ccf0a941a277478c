/*
 * A throwaway home with the workspace ~/project in it, and a policy over them. In paths and rules,
 * "@" stands for the directory above the home. Other paths start at "~/" or in the workspace.
 */
#pragma once

#include <errno.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "policy/build/build.h"

#define FIXTURE_TEST(test) cmocka_unit_test_setup_teardown(test, fixture_setup, fixture_teardown)

typedef struct {
    PolicySpec spec; /* a test may change it before build() */
    Policy *policy;
    char *root;
    GPtrArray *memory;
} Fixture;

extern Fixture fixture;

int fixture_setup(void **state);
int fixture_teardown(void **state);

/* Results are freed when the test ends. */
const char *keep(char *text);
const char *at(const char *path);
char *const *list_of(const char *path);

/* Runs a script in the workspace, with $HOME and $ROOT set, and returns its output. */
const char *sh(const char *script);

/* build() must succeed; build_error() must fail. A line that ends in " !" is as from a profile. */
void build(const char *rules);
const char *build_error(const char *rules);

/* "rw", "ro", "hidden" or "passage", with "private " before it; a final slash means a directory. */
const char *seen(const char *path);

/* The errno of a change, or 0. */
int decide(PolicyOp op, mode_t type, const char *path, const char *to);

/* Tells the policy of a change. A rename has replaced a file. */
void commit(PolicyOp op, mode_t type, const char *path, const char *to);

/* The trees, as "rw @/home/project, ro @/data". */
const char *trees_text(const GPtrArray *trees);
const char *warnings_text(void);

#define assert_seen(path, expected) assert_string_equal(seen(path), expected)
#define assert_contains(text, part)                                                                \
    do {                                                                                           \
        const char *whole = (text);                                                                \
        if (!strstr(whole, part))                                                                  \
            fail_msg("\"%s\" lacks \"%s\"", whole, part);                                          \
    } while (0)
