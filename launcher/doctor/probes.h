/* The checks of `wsfs doctor`. They try what a run would do, and change nothing. */
#pragma once

#include <glib.h>
#include <stdbool.h>

typedef enum {
    PROBE_OK,
    PROBE_WARNING, /* wsfs runs, with less protection or speed */
    PROBE_FAILED,  /* it does not run */
} ProbeVerdict;

typedef struct {
    ProbeVerdict verdict;
    char *detail;    /* the caller frees it */
    const char *fix; /* NULL when all is well */
} Finding;

typedef struct {
    const char *name;
    Finding (*run)(void);
} Probe;

/* Ends with a NULL name. */
extern const Probe probes[];
