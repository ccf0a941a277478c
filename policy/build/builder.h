/* A policy in the making, its stages in order, and what they share. */
#pragma once

#include "policy/base/path.h"
#include "policy/build/build.h"
#include "policy/parts.h"

/* A rule that names one path, and where that leads. */
typedef struct {
    const Rule *rule;
    unsigned rank;
    PathTrace *trace;
    char *as_written;
    bool dir_only;
    Entry *entry; /* at trace->real, once added; NULL if the rule is skipped */
} Target;

typedef struct {
    Policy *policy;
    Table *table; /* the policy's */
    const PolicySpec *spec;
    GuardSet lifted;
    GPtrArray *targets;     /* of Target, by rank */
    GStrv writable;         /* see policy_writable_paths() */
    const char *unreadable; /* a directory that kept a pinned path from being followed; or NULL */
} Builder;

/* entries.c: the workspace, its git directories, and the rules' paths and patterns. */
bool entries_add(Builder *builder, GError **error);
/* Marks the granted directories that ignore case, in a table that has no nodes yet. */
void entries_find_folding(Table *table, const PolicySpec *spec);
void target_free(void *data);

/* protect.c: credential stores, wsfs's own files, other links, and PATH. */
void protect_add(Builder *builder);

/* trees.c: what is in force in the end, and so is mounted, listed and pinned. */
bool trees_settle(Builder *builder, GError **error);
bool trees_check_native(Builder *builder, GError **error);

/* Hands a block from g_malloc() to the policy, and returns it. */
void *builder_keep(const Builder *builder, void *block);

/* A rule of wsfs's own, which lives as long as the policy. */
Rule *builder_add_rule(const Builder *builder, RuleVerb verb, const char *value,
                       const char *reason);

/* Takes the real `path` from the private home even under a broad grant, if it has a place there. */
void builder_keep_private(Builder *builder, const char *path, const Rule *rule);

/* Adds a copy of `entry` at `path`, and returns it. */
Entry *builder_add_entry(Builder *builder, const char *path, Entry entry);

/* Keeps the path as it is: no directory on it can be moved, and no symlink made or changed. */
void builder_pin(Builder *builder, const PathTrace *trace, const Entry *entry);

/* Makes the directories above `path` ancestors, where they are not shown anyway. */
void builder_open_way(Builder *builder, const char *path, bool listed);

void builder_warn(Builder *builder, const Rule *rule, const char *format, ...) G_GNUC_PRINTF(3, 4);
bool builder_fail(GError **error, const Rule *rule, const char *format, ...) G_GNUC_PRINTF(3, 4);
