/*
 * The copy of the rule file that `wsfs trust` keeps for a repository. `repository` is its common
 * git directory, or the project where there is none.
 */
#pragma once

#include "launcher/store/paths.h"

/* `file` is the absolute path that `content` was read from. */
bool trusted_write(const StorePaths *paths, const char *repository, const char *file,
                   GBytes *content, GError **error);
bool trusted_forget(const StorePaths *paths, const char *repository, GError **error);

/* Appends the copy's rules, if there is one, and a warning if the file differs from it. */
bool trusted_read(const StorePaths *paths, const char *repository, GPtrArray *rules,
                  GPtrArray *warnings, GError **error);
