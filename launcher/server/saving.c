#include "launcher/server/saving.h"
#include "launcher/plan/grants.h"

#define USUAL_LIMIT ((guint64)2 << 30)

guint64 saving_limit(const Plan *plan)
{
    guint64 limit = USUAL_LIMIT;

    for (guint i = 0; i < plan->rules->len; i++) {
        const Rule *rule = plan->rules->pdata[i];

        if (rule->verb == RULE_UNDO_LIMIT)
            rule_parse_size(rule->value, &limit);
    }
    return limit;
}

void saving_add_grants(Saver *saver, const Policy *policy)
{
    const GPtrArray *trees = policy_trees(policy);

    for (guint i = 0; i < trees->len; i++) {
        const PolicyTree *tree = trees->pdata[i];

        if (tree->rule->verb == RULE_RW && tree->rule->source != RULE_FROM_WSFS)
            save_add_rule(saver, rule_verb_name(RULE_RW), tree->path);
    }
}

Saver *saving_new(const Plan *plan, unsigned run, Fd dir, bool own)
{
    Scope *scope = scope_new(plan->workspace->project, plan->git, own);
    Saver *saver = save_new(
        scope, step_writer_new(dir, run, own ? STEP_NO_LIMIT : saving_limit(plan)), plan->git, own);

    for (guint i = 0; i < plan->rules->len; i++) {
        const Rule *rule = plan->rules->pdata[i];
        bool is_pattern = rule_anchor(rule->value) == ANCHOR_WORKSPACE;

        if (rule->verb == RULE_UNDO || rule->verb == RULE_NO_UNDO) {
            g_autofree char *value = grants_settled_value(plan, rule);

            scope_add_rule(scope, value, rule->verb == RULE_UNDO);
        } else if (rule->verb == RULE_HOLD) {
            g_autofree char *value = grants_settled_value(plan, rule);

            save_add_rule(saver, rule_verb_name(rule->verb), value);
        } else if (rule->verb == RULE_NO_GUARD || rule->verb == RULE_WORKTREES ||
                   (rule->verb == RULE_RW && is_pattern)) {
            save_add_rule(saver, rule_verb_name(rule->verb), rule->value);
        }
    }
    saving_add_grants(saver, plan->policy);
    return saver;
}
