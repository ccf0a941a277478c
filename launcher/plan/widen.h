/* `wsfs allow`: from the plan of a live run to one with more rules, and what has to be mounted. */
#pragma once

#include "launcher/plan/plan.h"

#define WIDEN_TEXT_LIMIT ((size_t)64 * 1024)

/* Appends the rules in `text`, which has a rule file's form and only the verbs of `wsfs allow`. */
bool widen_parse(const char *name, GBytes *text, GPtrArray *rules, GError **error);

/* Where `wsfs allow --save` keeps the workspace's rules. */
char *widen_saved_path(const Workspace *workspace);

/* Appends those, if there are any. */
bool widen_read_saved(const Workspace *workspace, GPtrArray *rules, GError **error);

/* A plan that borrows from `plan`, with the rules in `text` as its strongest. */
typedef Plan WiderPlan;
WiderPlan *widen_plan(const Plan *plan, const char *text, GError **error);
void widen_free(WiderPlan *wider);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(WiderPlan, widen_free)

/* Only the policy, for the server that is serving `plan`. It works confined, and is never freed. */
const Policy *widen_policy(const Plan *plan, const char *text, GError **error);

/* Fails if a rule from the index `first` on is skipped: the user is asking for it now. */
bool widen_check_skipped(const WiderPlan *wider, guint first, GError **error);

/* It borrows from the wider plan. */
typedef struct {
    GPtrArray *views;    /* paths that only a new server can reach, since Landlock cannot widen */
    GPtrArray *kept;     /* paths below those, which are to stay as they are mounted now */
    GPtrArray *fresh;    /* the sandbox's tmpfs mounts, where mount points may be made */
    GPtrArray *symlinks; /* of PlanMount */
} Graft;

Graft widen_graft(const Plan *old, const Plan *wider);
void graft_clear(Graft *graft);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Graft, graft_clear)
