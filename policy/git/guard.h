/*
 * The guards that keep git on the host safe. policy.c consults them after the rules; they only
 * ever tighten. Each function is the git half of its namesake in policy/policy.h.
 */
#pragma once

#include "policy/build/build.h"

typedef struct GitGuard GitGuard;

/* `spec->git` may be NULL: repositories nested in a plain directory or a grant are guarded too. */
GitGuard *git_guard_new(const PolicySpec *spec, GuardSet lifted, GError **error);
void git_guard_free(GitGuard *guard);

/* Both take the rules' answer, for a path that those allow, and amend it. */
void git_guard_see(const GitGuard *guard, const char *path, bool is_dir, PolicySight *sight);
void git_guard_decide(GitGuard *guard, const PolicyChange *change, PolicyDecision *decision);

GStrv git_guard_added_names(const GitGuard *guard, const char *dir);
GBytes *git_guard_shown_content(GitGuard *guard, const char *path, GBytes *stored);
bool git_guard_must_walk(GitGuard *guard, const char *from, const char *to);
PolicyDecision git_guard_judge(GitGuard *guard, const char *path, GBytes *before, GBytes *after);

/* The guard that a plain bind at `dir` would switch off, or NULL. */
const Rule *git_guard_covered_by(GitGuard *guard, const char *dir);

/* Before the guard is used: `dir` is a plain bind. Fails if an index has a submodule there. */
bool git_guard_add_native(GitGuard *guard, const char *dir, GError **error);

/* Append the guards in force (const Rule *), and the paths that they read (char *, owned). */
void git_guard_list_rules(const GitGuard *guard, GPtrArray *rules);
void git_guard_list_consulted(const GitGuard *guard, GPtrArray *paths);

/* See git_facts_list_obeyed(). */
void git_guard_list_obeyed(const GitGuard *guard, GPtrArray *paths);
