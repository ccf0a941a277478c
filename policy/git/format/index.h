/*
 * Git checks a path when it enters the index, and trusts every index that it reads. This reads one
 * as git would, and accepts it only if all of its paths stay in the checkout.
 */
#pragma once

#include <glib.h>
#include <stdbool.h>

#include "policy/git/format/hash.h"

/* The hash of a repository with that config, which is NULL when absent. */
GitHash git_hash_of_config(GBytes *content);

/* Each component has to be a name other than `.git`. A sparse directory alone ends with a slash. */
bool git_index_path_is_safe(const char *path, bool is_dir);

/* Git reads no further than the signature of anything else. */
bool git_index_has_signature(GBytes *content);

typedef struct {
    GBytes *content;
    GitHash hash;
    bool shared; /* it is the base of a split index */
    /* Each of these may be NULL. */
    const char *const *avoided; /* directories in the checkout that must hold no submodule */
    GPtrArray *paths;           /* gets the path of each entry as it is read */
    GString *base;              /* if the index is split, gets the name of its other file */
} GitIndex;

/* `why`, unless it is NULL, is set on a refusal. */
bool git_index_allow(const GitIndex *index, GString *why);

/*
 * A number that changes with an entry's path, mode, id or flags, but not with the file times that
 * git caches there. 0 if the entries cannot be read. The signature is not looked at.
 */
guint64 git_index_digest(GBytes *content, GitHash hash);

typedef bool (*GitIndexChoice)(const char *path, void *data);

/*
 * A copy in which the chosen files have the skip-worktree bit, or lack it. Only those are offered
 * that it would change. NULL if none is chosen, or the index cannot be read.
 */
GBytes *git_index_set_skipped(GBytes *content, GitHash hash, bool skipped, GitIndexChoice chooses,
                              void *data);
