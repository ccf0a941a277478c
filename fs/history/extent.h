/* Which paths are on record, and how. Thread-safe. */
#pragma once

#include "policy/policy.h"

typedef struct {
    bool is_logged; /* false for what nobody would look for: the private home, git's locks */
    bool is_index;
    bool is_agents;           /* its own state outside the workspace, which belongs to no step */
    bool has_refs, is_reflog; /* see PolicyUndo */
    unsigned flags;           /* of LogFlags */
    unsigned top;             /* see LogRecord */
} PathExtent;

typedef struct Extent Extent;

/* With `everything`, no rule excludes a path, and git's locks are files like others.
 * `common_dir` is that of the workspace's repository, or NULL. */
Extent *extent_new(const Policy *policy, const char *workspace, const char *common_dir,
                   bool everything);
void extent_free(Extent *extent);

/* An `undo` or `no-undo` rule, weakest first: a real path, or a pattern for the workspace. */
void extent_add_rule(Extent *extent, const char *value, bool saved);
void extent_clear_rules(Extent *extent);

PathExtent extent_of(Extent *extent, const char *path, mode_t type, const PolicySight *sight);

/* LogVersion.entries for that content of git's index, which may be NULL. */
guint64 extent_index_entries(const Extent *extent, GBytes *index);

/* What is at or below `path` has come from where it is saved, and stays so for this run. */
void extent_keep(Extent *extent, const char *path);

/* The run has made something at `path`, or `moved` it there. */
void extent_note(Extent *extent, const char *path, mode_t type, bool moved);
