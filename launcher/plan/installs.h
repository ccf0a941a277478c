/* Where version and package managers put what they install in the home. */
#pragma once

#include <glib.h>
#include <stdbool.h>

typedef struct {
    const char *path;     /* in the home; XDG's variables move the three directories they name */
    const char *variable; /* names it instead, or NULL */
    const char *parts;    /* a shell pattern for what is granted of it; NULL for all */
    const char *reason;
    bool is_cache;      /* people let runs write there */
    const char *secret; /* a shell pattern for what is hidden in it, or NULL */
} Install;

/* Ends with a row without a path. */
extern const Install INSTALLS[];

/* Where it is on this machine; NULL when a variable points out of the real `home`. */
char *installs_path(const Install *install, const char *home);

/* The store that pnpm uses on the host, unless its settings name another; or NULL, as above. */
char *installs_pnpm_store(const char *home);
