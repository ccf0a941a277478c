/*
 * What is kept from git inside, and stays on the host when git writes the file again.
 *
 * A config is shown without its secrets; fs/hold/config.h keeps them.
 *
 * Git would take a tracked file that a rule hides for deleted, and commit that. So the index is
 * shown with the skip-worktree bit on it, which is taken off again in what the host gets.
 */
#pragma once

#include "policy/git/discovery.h"
#include "policy/rules/table.h"

/* Whether `path` is a config that is shown without secrets. By name alone. */
bool git_hidden_is_config(const GitDiscovery *git, const char *path);

/* NULL if it has none. */
GBytes *git_hidden_drop_secrets(GBytes *config);

typedef struct GitHidden GitHidden;

/* NULL if none of `rules`, which is of Rule, hides anything in the workspace. */
GitHidden *git_hidden_new(const GitSite *site, const GPtrArray *rules);
void git_hidden_free(GitHidden *hidden);

/* Whether the workspace's index is split. Its entries are then in two files, and get no bits. */
bool git_hidden_misses_index(const GitHidden *hidden);

/* Whether `path` is an index that may be shown so. By name alone; `hidden` may be NULL. */
bool git_hidden_is_index(const GitHidden *hidden, const char *path);

/* For such a path: the content to show, and the content for the host. NULL if it is the same. */
GBytes *git_hidden_show(GitHidden *hidden, const Table *table, const char *path, GBytes *stored);
GBytes *git_hidden_restore(const GitHidden *hidden, const Table *table, const char *path,
                           GBytes *written);
