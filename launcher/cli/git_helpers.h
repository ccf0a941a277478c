/*
 * Wsfs inside a sandbox, as git starts it under the rules `sign` and `git-remote`. These only
 * translate: whatever they ask for is judged outside. Each returns an exit status, or -1.
 */
#pragma once

#include <glib.h>

/* In the place of gpg. */
int git_helper_sign(char **argv, GError **error);

/* A remote helper, as gitremote-helpers(7) describes it. */
int git_helper_remote(char **argv, GError **error);
