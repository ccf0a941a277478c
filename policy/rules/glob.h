/* Wildcards within one name, as git reads them: by bytes and in no locale, unlike fnmatch(3). */
#pragma once

#include "policy/base/name.h"

/* Takes time in proportion to the product of the two lengths at worst. */
bool glob_match(const char *glob, Name name);

/* The only text that `glob` matches, or NULL when it has a wildcard. */
char *glob_literal(const char *glob);
