/* Which names can be inputs of a check, and what a directory's listing comes to without the rest.
 */
#pragma once

#include "launcher/check/digest.h"
#include "policy/policy.h"

/* False for tool caches, the check's home, and paths whose look the rules alone decide. */
bool names_can_be_input(const Policy *policy, const char *path);

/*
 * A listing is an array of char *, in any order: a byte of d_type and then the name, as in
 * FsEvent.names. This is the one that the view would show for `dir`; NULL, with errno, on failure.
 */
GPtrArray *names_list(const Policy *policy, const char *dir);

/* Leaves out tool caches and the names that `skip`, which may be NULL, picks. Sorts the listing. */
Digest names_digest(GPtrArray *listing, const char *dir, bool (*skip)(void *, const char *path),
                    void *data);
