/*
 * The files that hold many refs. A reader gives a table from each ref's name to its value, written
 * as in a loose ref: an id or "ref: NAME", and "" for a deletion. It gives NULL for a file that git
 * would refuse, or in which git's search could find something else than a scan does.
 */
#pragma once

#include "policy/git/format/index.h"

GHashTable *git_packed_refs_parse(GBytes *content, GitHash hash);
GHashTable *git_reftable_parse(GBytes *content, GitHash hash);

/* Whether git accepts the name, as `git check-ref-format --allow-onelevel` does. */
bool git_ref_name_is_valid(const char *name);

/* A packed-refs that has been parsed, with `name` set to `id`, or left out if that is NULL. */
GBytes *git_packed_refs_set(GBytes *content, GitHash hash, const char *name, const char *id);

/* The file names in a tables.list, the oldest first; NULL if one is no plain name of a table. */
GStrv git_reftable_list_parse(GBytes *content);

/* Whether `text` starts with an id of that many digits. */
static inline bool git_starts_with_id(const char *text, size_t digits)
{
    size_t count = 0;

    while (count < digits && g_ascii_isxdigit(text[count]) && !g_ascii_isupper(text[count]))
        count++;
    return digits > 0 && count == digits;
}
