#include "launcher/plan/plan.h"

#include "launcher/plan/hostpath.h"
#include "policy/base/path.h"
#include "policy/base/text.h"

void plan_free(Plan *plan)
{
    if (!plan)
        return;

    net_plan_clear(&plan->net);
    g_clear_pointer(&plan->policy, policy_free);
    g_clear_pointer(&plan->git, git_layout_free);
    g_free(plan->workspace);
    g_clear_pointer(&plan->filters, g_ptr_array_unref);
    g_clear_pointer(&plan->remotes, g_array_unref);
    g_clear_pointer(&plan->registries, g_ptr_array_unref);
    g_ptr_array_unref(plan->mounts);
    g_ptr_array_unref(plan->rules);
    g_ptr_array_unref(plan->warnings);
    g_ptr_array_unref(plan->spec_lists);
    g_strfreev(plan->command);
    g_strfreev(plan->environment);
    g_strfreev(plan->git_files);
    g_strfreev(plan->writable);

    g_free(plan->cwd);
    g_free(plan->caller_dir);

    g_free(plan);
}

bool plan_is_private(const Plan *plan, const char *path)
{
    return policy_see(plan->policy, path, true).source == POLICY_FROM_HOME;
}

bool plan_host_is_writable(const Plan *plan, const char *path)
{
    PolicySight sight = policy_see(plan->policy, path, false);

    return sight.access == POLICY_RW && sight.source != POLICY_FROM_HOME;
}

bool plan_may_be_planted(const Plan *plan, const char *path)
{
    for (char **dir = plan->writable; *dir; dir++)
        if (path_below(path, *dir))
            return true;
    return false;
}

void plan_add_rule(Plan *plan, RuleVerb verb, const char *value, const char *reason)
{
    Rule *rule = rule_new(verb, value, RULE_BUILT_IN, NULL);

    if (!rule)
        return;
    rule->reason = reason;
    rule->source = RULE_FROM_WSFS;
    g_ptr_array_add(plan->rules, rule);
}

void plan_grant(Plan *plan, const char *path, const char *reason)
{
    plan_add_rule(plan, RULE_RO, path, reason);
}

GStrv plan_native_paths(const Plan *plan)
{
    const GPtrArray *trees = policy_native_trees(plan->policy);
    g_autoptr(GStrvBuilder) paths = g_strv_builder_new();

    for (guint i = 0; i < trees->len; i++)
        g_strv_builder_add(paths, ((const PolicyTree *)trees->pdata[i])->path);
    return g_strv_builder_end(paths);
}

void plan_warn(const Plan *plan)
{
    for (guint i = 0; i < plan->warnings->len; i++)
        text_warn("warning: %s", (const char *)plan->warnings->pdata[i]);
}

char *plan_granted_path(const Plan *plan, const Rule *rule)
{
    if (!rule_verb_takes_path(rule->verb) || rule->verb == RULE_HIDE ||
        rule_anchor(rule->value) == ANCHOR_WORKSPACE)
        return NULL;

    g_autofree char *written = hostpath_expand(rule->value, plan->home, plan->caller_dir);
    return path_resolve("/", written);
}
