/* The stages that make a policy, for policy/ alone. policy_new() runs them in the order below. */
#pragma once

#include "policy/base/path.h"
#include "policy/rules/table.h"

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
    const PolicySpec *spec;
    GuardSet lifted;
    GPtrArray *targets;     /* of Target, by rank */
    GPtrArray *writable;    /* of const char *: where an earlier run may have left a symlink */
    const char *unreadable; /* a directory that kept a pinned route from being followed; or NULL */
} Builder;

/* targets.c: the workspace, its git directories, and the rules' paths and patterns. */
bool targets_add(Builder *builder, GError **error);
void target_free(void *data);

/* protect.c: credential stores, wsfs's own files, other links, and PATH. */
void protect_add(Builder *builder);

/* trees.c: what is in force in the end, and so is mounted, listed and pinned. */
bool trees_settle(Builder *builder, GError **error);
bool trees_check_native(Builder *builder, GError **error);

/* Shared by the stages. */

/* Adds a copy of `entry` at `path`, and returns it. */
Entry *builder_add_entry(Builder *builder, const char *path, Entry entry);

/* Keeps the way to `trace` as it is: no directory on it can be moved, no symlink made or changed.
 */
void builder_pin(Builder *builder, const PathTrace *trace, const Entry *entry);

/* Makes the directories above `path` passages, where they are not shown anyway. */
void builder_open_way(Builder *builder, const char *path, bool listed);

void builder_warn(Builder *builder, const Rule *rule, const char *format, ...) G_GNUC_PRINTF(3, 4);
bool builder_fail(GError **error, const Rule *rule, const char *format, ...) G_GNUC_PRINTF(3, 4);
