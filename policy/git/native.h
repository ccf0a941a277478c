/*
 * No guard holds below a `native` path, so a repository there may have any config, and `git status`
 * obeys the config of each submodule. This keeps submodules in such paths out of the indexes.
 */
#pragma once

#include "policy/git/format/index.h"
#include "policy/git/role.h"

/*
 * Whether an index that passed git_index_allow() may be in `git_dir`, which is the workspace's
 * `own` or any other. `why` is set on a refusal.
 */
bool git_native_allow_index(const GitSite *site, bool own, const GitIndex *index,
                            const char *git_dir, GString *why);

/* Notes the native path `dir`. Fails if a checkout around it lists a submodule there already. */
bool git_native_add(GitSite *site, const char *dir, GError **error);
