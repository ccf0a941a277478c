/* From a directory to its workspace: by the link that it was reached through, or by its project. */
#pragma once

#include "launcher/store/catalog.h"

/* The real path of `directory`, or of the current one for NULL. */
char *locate_real_dir(const char *directory, GError **error);

/*
 * *workspace is the one in whose link `directory` (NULL: $PWD) lies, even if the link is gone; or
 * NULL. *inside is then the same directory by way of the project.
 */
bool locate_by_link(const StorePaths *paths, const char *directory, Workspace **workspace,
                    char **inside, GError **error);

/* The common git directory of the checkout around `directory`, or of the bare one there; or NULL.
 */
char *locate_repository(const char *directory);

/* The top of the nearest checkout around the real path `dir`, or else `dir` itself. */
char *locate_checkout(const StorePaths *paths, const char *dir, GError **error);

/* The same, but a `.git` that a run may have made or removed does not change the answer. */
char *locate_project(const StorePaths *paths, const char *dir, GError **error);
