/* The names of refs, and the file packed-refs. */
#pragma once

#include "policy/git/format/index.h"

#define GIT_SYMBOLIC "ref: "
#define GIT_STASH "refs/stash"

/* The value of a loose ref whose file git cannot make sense of. */
#define GIT_REF_BROKEN "broken"

/* Whether git accepts the name, as `git check-ref-format --allow-onelevel` does. */
bool git_ref_name_is_valid(const char *name);

/*
 * A table from each ref's name to its id. NULL for a file that git would refuse, or in which git's
 * search could find something else than a scan does.
 */
GHashTable *git_packed_refs_parse(GBytes *content, GitHash hash);

/* The id of one ref, or "". It searches as git does, and checks nothing. */
char *git_packed_refs_find(GBytes *content, GitHash hash, const char *name);

/* A packed-refs that has been parsed, with `name` set to `id`, or left out if that is NULL. */
GBytes *git_packed_refs_set(GBytes *content, GitHash hash, const char *name, const char *id);

/* Whether `text` starts with an id of that many digits. */
static inline bool git_starts_with_id(const char *text, size_t digits)
{
    size_t count = 0;

    while (count < digits && g_ascii_isxdigit(text[count]) && !g_ascii_isupper(text[count]))
        count++;
    return digits > 0 && count == digits;
}
