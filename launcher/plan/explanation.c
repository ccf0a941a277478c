#include "launcher/plan/explanation.h"

#include <string.h>
#include <sys/stat.h>

#include "launcher/plan/mounts.h"
#include "policy/base/path.h"
#include "policy/base/text.h"

static const PathVerdict VERDICT_OF_MOUNT[] = {
    [MOUNT_SYSTEM] = VERDICT_RO,     [MOUNT_BIND] = VERDICT_PRIVATE,
    [MOUNT_NATIVE] = VERDICT_NATIVE, [MOUNT_SOCKET] = VERDICT_SOCKET,
    [MOUNT_DEVICE] = VERDICT_DEVICE, [MOUNT_SYMLINK] = VERDICT_RO,
    [MOUNT_TEXT] = VERDICT_RO,       [MOUNT_TMPFS] = VERDICT_FRESH,
    [MOUNT_PROC] = VERDICT_FRESH,    [MOUNT_DEV] = VERDICT_FRESH,
    [MOUNT_LINKS] = VERDICT_RO,      [MOUNT_CACHE] = VERDICT_PRIVATE,
};

static Explanation by_rule(PathVerdict verdict, const Rule *rule)
{
    return (Explanation){verdict, rule, rule->reason};
}

/* Git's config and index change only when their lock is renamed into place. */
static bool is_replaceable(const Plan *plan, const char *path)
{
    g_autofree char *lock = g_strconcat(path, ".lock", NULL);
    const PolicyChange change = {.op = POLICY_RENAME, .type = S_IFREG, .path = lock, .to = path};
    PolicyDecision decision = policy_decide(plan->policy, &change);

    return !decision.error && decision.validated;
}

/* Asks what the server would ask before it changed the file, or made it. */
static Explanation by_policy(const Plan *plan, const char *path, bool for_sandbox)
{
    struct stat st;
    bool exists = lstat(path, &st) == 0;
    mode_t type = exists ? st.st_mode & S_IFMT : S_IFREG;
    PolicySight sight = policy_see(plan->policy, path, type == S_IFDIR);

    if (for_sandbox && (!exists || sight.access == POLICY_HIDDEN)) {
        PolicySight as_dir = policy_see(plan->policy, path, true);

        /* What is hidden and what is missing get one answer, down to the rule. */
        if (as_dir.access == POLICY_HIDDEN)
            sight = as_dir;
    }
    if (sight.access == POLICY_HIDDEN)
        return by_rule(VERDICT_HIDDEN, sight.rule);
    if (sight.source == POLICY_FROM_HOME)
        return by_rule(VERDICT_PRIVATE, sight.rule);
    if (sight.access == POLICY_ANCESTOR)
        return by_rule(VERDICT_ANCESTOR, sight.rule);

    PolicyOp op = type == S_IFREG ? POLICY_WRITE : POLICY_ATTRIBUTES;
    const PolicyChange change = {.op = exists ? op : POLICY_CREATE, .type = type, .path = path};
    PolicyDecision decision = policy_decide(plan->policy, &change);
    if (decision.error && type == S_IFREG && is_replaceable(plan, path))
        return by_rule(VERDICT_VALIDATED, decision.rule);
    if (decision.error)
        return by_rule(decision.hold ? VERDICT_HELD : VERDICT_RO, decision.rule);
    return decision.validated ? by_rule(VERDICT_VALIDATED, decision.rule)
                              : by_rule(VERDICT_RW, sight.rule);
}

static const Rule *native_rule(const Plan *plan, const char *path)
{
    const GPtrArray *trees = policy_native_trees(plan->policy);

    for (guint i = 0; i < trees->len; i++) {
        const PolicyTree *tree = trees->pdata[i];

        if (path_below(path, tree->path))
            return tree->rule;
    }
    return NULL;
}

static Explanation explain(const Plan *plan, const char *path, bool for_sandbox)
{
    const PlanMount *mount = mounts_find(plan->mounts, path);
    Explanation found = by_policy(plan, path, for_sandbox);
    bool is_hidden_on_purpose = found.verdict == VERDICT_HIDDEN &&
                                (found.rule->verb == RULE_HIDE || path_below(path, plan->home));

    if (!mount || mount->kind == MOUNT_VIEW || is_hidden_on_purpose)
        return found;
    return (Explanation){VERDICT_OF_MOUNT[mount->kind], native_rule(plan, path), mount->reason};
}

Explanation explanation_for(const Plan *plan, const char *path)
{
    return explain(plan, path, false);
}

static bool is_in_sight(const char *path, const void *data)
{
    const Plan *plan = data;
    const PlanMount *mount = mounts_find(plan->mounts, path);
    PolicySight sight = policy_see(plan->policy, path, false);

    if (mount && (mount->kind == MOUNT_SYSTEM || mount->kind == MOUNT_SYMLINK))
        return sight.rule->verb != RULE_HIDE;
    /* Such as /nix, which is there only to lead to /nix/store. */
    return sight.access == POLICY_ANCESTOR || mounts_any_below(plan->mounts, path) ||
           (sight.access != POLICY_HIDDEN && sight.source != POLICY_FROM_HOME);
}

char *explanation_resolve(const Plan *plan, const char *path)
{
    g_autoptr(PathTrace) trace = path_trace("/", path, is_in_sight, plan);

    return trace->error ? NULL : g_strdup(trace->real);
}

Explanation explanation_for_sandbox(const Plan *plan, const char *written, char **path)
{
    g_autoptr(PathTrace) trace = path_trace("/", written, is_in_sight, plan);

    *path = g_strdup(trace->real);
    return explain(plan, *path, true);
}

static void warn_of_rule(const Plan *plan, const GPtrArray *tracked, const Rule *rule)
{
    const char *first = NULL;
    unsigned count = 0;

    for (guint i = 0; i < tracked->len; i++) {
        g_autofree char *path = g_build_filename(plan->workspace->project, tracked->pdata[i], NULL);

        if (policy_see(plan->policy, path, false).rule == rule && count++ == 0)
            first = tracked->pdata[i];
    }
    if (!first)
        return;

    g_autofree char *text = rule_text(rule);
    g_autofree char *more = count > 1 ? g_strdup_printf(" and %u more", count - 1) : g_strdup("");
    g_ptr_array_add(
        plan->warnings,
        g_strdup_printf("%s: %s covers the tracked file %s%s; %s", rule->origin, text, first, more,
                        rule->verb == RULE_HIDE
                            ? "git can still show what is committed"
                            : "a checkout or merge that brings a change there will fail"));
}

void explanation_warn_of_tracked(const Plan *plan)
{
    g_autoptr(GPtrArray) tracked = policy_tracked_paths(plan->policy, G_MAXINT);
    const GPtrArray *rules = policy_rules(plan->policy);

    for (guint i = 0; i < rules->len; i++) {
        const Rule *rule = rules->pdata[i];

        if ((rule->verb == RULE_RO || rule->verb == RULE_HIDE) && rule->source != RULE_FROM_WSFS)
            warn_of_rule(plan, tracked, rule);
    }
}
